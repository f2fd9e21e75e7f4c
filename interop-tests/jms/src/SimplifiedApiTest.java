import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.DeliveryMode;
import jakarta.jms.InvalidClientIDRuntimeException;
import jakarta.jms.InvalidDestinationRuntimeException;
import jakarta.jms.JMSConsumer;
import jakarta.jms.JMSContext;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityRuntimeException;
import jakarta.jms.Message;
import jakarta.jms.MessageFormatRuntimeException;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TextMessage;
import java.math.BigDecimal;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Jakarta Messaging 3.1, section 2.8: JMSContext, JMSProducer and JMSConsumer. */
final class SimplifiedApiTest extends Fixture {
    private JMSContext context(int mode) {
        return closedAfterwards(factory(AMQP).createContext(mode));
    }

    private JMSContext context() {
        return context(JMSContext.AUTO_ACKNOWLEDGE);
    }

    private static String nextText(JMSConsumer consumer) {
        return consumer.receiveBody(String.class, PATIENCE_MILLIS);
    }

    @Test
    void bodiesAreSentAndReceivedWithoutMessages() {
        JMSContext context = context();
        Map<String, Object> map = Map.of("weight", 17);
        context.createProducer()
            .send(queue, "text").send(queue, new byte[] {0, -1}).send(queue, map).send(queue, BigDecimal.TEN);
        JMSConsumer consumer = context.createConsumer(queue);
        assertEquals("text", nextText(consumer));
        assertArrayEquals(new byte[] {0, -1}, consumer.receiveBody(byte[].class, PATIENCE_MILLIS));
        assertEquals(map, consumer.receiveBody(Map.class, PATIENCE_MILLIS));
        assertEquals(BigDecimal.TEN, consumer.receiveBody(BigDecimal.class, PATIENCE_MILLIS));
    }

    @Test
    void aProducersOptionsReachTheMessage() throws JMSException {
        context().createProducer()
            .setDeliveryMode(DeliveryMode.NON_PERSISTENT).setPriority(8).setJMSType("order")
            .setJMSCorrelationID("order-17").setJMSReplyTo(topic).setProperty("weight", 17L).send(queue, "a");
        Message received = expect(session.createConsumer(queue), "a");
        assertEquals(DeliveryMode.NON_PERSISTENT, received.getJMSDeliveryMode());
        assertEquals(8, received.getJMSPriority());
        assertEquals("order", received.getJMSType());
        assertEquals("order-17", received.getJMSCorrelationID());
        assertEquals(topic, received.getJMSReplyTo());
        assertEquals(17L, received.getObjectProperty("weight"));
    }

    @Test
    void askingForTheWrongBodyTypeLeavesTheMessage() throws JMSException {
        send(queue, "text");
        JMSConsumer consumer = context().createConsumer(queue);
        assertThrows(MessageFormatRuntimeException.class, () -> consumer.receiveBody(byte[].class, PATIENCE_MILLIS));
        assertEquals("text", nextText(consumer));
    }

    @Test
    void aContextAcknowledgesAndRecovers() throws JMSException {
        send(queue, "a", "b");
        try (JMSContext context = context(JMSContext.CLIENT_ACKNOWLEDGE)) {
            JMSConsumer consumer = context.createConsumer(queue);
            assertEquals("a", nextText(consumer));
            context.recover();
            assertEquals("a", nextText(consumer));
            context.acknowledge();
            assertEquals("b", nextText(consumer));
        }
        expectQueued("b");
    }

    @Test
    void aContextCommitsAndRollsBack() throws JMSException {
        JMSContext context = context(JMSContext.SESSION_TRANSACTED);
        context.createProducer().send(queue, "discarded");
        context.rollback();
        context.createProducer().send(queue, "kept");
        context.commit();
        expectQueued("kept");
    }

    @Test
    void anAsynchronousSendCompletes() throws Exception {
        var outcomes = new Outcomes();
        context().createProducer().setAsync(outcomes).send(queue, "a");
        assertInstanceOf(TextMessage.class, outcomes.next());
        expectQueued("a");
    }

    @Test
    void aContextMadeFromAnotherSharesItsConnection() throws JMSException {
        JMSContext first = context();
        JMSConsumer noLocal = first.createConsumer(topic, null, true);
        try (JMSContext second = first.createContext(JMSContext.AUTO_ACKNOWLEDGE)) {
            second.createProducer().send(topic, "local");
        }
        send(topic, "another's");
        assertEquals("another's", nextText(noLocal));
    }

    @Test
    void aRequestIsAnsweredOnATemporaryQueue() throws JMSException {
        Responder.serve(connection, queue);
        JMSContext context = context();
        TemporaryQueue replies = context.createTemporaryQueue();
        context.createProducer().setJMSReplyTo(replies).send(queue, "a");
        assertEquals("re: a", nextText(context.createConsumer(replies)));
    }

    @Test
    void aDurableSubscriptionOutlivesItsContext() throws JMSException {
        try (JMSContext first = context()) {
            first.setClientID(name);
            first.createDurableConsumer(topic, "news");
        }
        send(topic, "a");
        JMSContext second = context();
        second.setClientID(name);
        assertEquals("a", nextText(second.createDurableConsumer(topic, "news")));
    }

    @Test
    void theBrokersRefusalsComeAsUncheckedExceptions() throws JMSException {
        connectAs(name);
        assertThrows(InvalidClientIDRuntimeException.class, () -> context().setClientID(name));
        assertThrows(InvalidDestinationRuntimeException.class, () -> context().unsubscribe(name));
        assertThrows(JMSSecurityRuntimeException.class, () -> factory(AMQP).createContext("guest", "wrong").start());
    }
}
