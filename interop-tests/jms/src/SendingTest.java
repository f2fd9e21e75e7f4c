import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jakarta Messaging 3.1, chapter 7: sending messages. */
final class SendingTest extends Fixture {
    private static final long DELAY_MILLIS = 1000;
    private static final long SHORT_LIFE_MILLIS = 200;

    @Test
    void anAnonymousProducerReachesQueuesAndTopics() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(topic);
        MessageProducer producer = session.createProducer(null);
        producer.send(queue, session.createTextMessage("for the queue"));
        producer.send(topic, session.createTextMessage("for the topic"));
        expectOnly(subscriber, "for the topic");
        expectQueued("for the queue");
    }

    @Test
    void anAnonymousProducerTakesPartInATransaction() throws JMSException {
        Session transacted = connection.createSession(Session.SESSION_TRANSACTED);
        MessageProducer producer = transacted.createProducer(null);
        producer.send(queue, transacted.createTextMessage("discarded"));
        transacted.rollback();
        producer.send(queue, transacted.createTextMessage("kept"));
        transacted.commit();
        expectQueued("kept");
    }

    @Test
    void anAnonymousProducerGoesOnAfterASendToAQueueThatHasGone() throws JMSException {
        Destination gone;
        try (Connection creator = connect()) {
            Message request = session.createMessage();
            request.setJMSReplyTo(creator.createSession().createTemporaryQueue());
            gone = roundTrip(request).getJMSReplyTo();
        }
        MessageProducer producer = session.createProducer(null);
        assertThrows(InvalidDestinationException.class, () -> producer.send(gone, session.createMessage()));
        producer.send(queue, session.createTextMessage("after"));
        expectQueued("after");
    }

    @ParameterizedTest
    @ValueSource(ints = {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT})
    void asynchronousSendsCompleteAndArriveInOrder(int mode) throws Exception {
        var outcomes = new Outcomes();
        MessageProducer producer = session.createProducer(queue);
        producer.setDeliveryMode(mode);
        for (String text : numbers(200)) {
            producer.send(session.createTextMessage(text), outcomes);
        }
        for (String text : numbers(200)) {
            assertEquals(text, assertInstanceOf(TextMessage.class, outcomes.next()).getText());
        }
        expectQueued(numbers(200));
    }

    @Test
    void commitIncludesAsynchronousSends() throws Exception {
        var outcomes = new Outcomes();
        Session transacted = connection.createSession(Session.SESSION_TRANSACTED);
        transacted.createProducer(queue).send(transacted.createTextMessage("a"), outcomes);
        transacted.commit();
        assertInstanceOf(TextMessage.class, outcomes.next());
        expectQueued("a");
    }

    private void sendDelayed(Session from, Destination destination) throws JMSException {
        MessageProducer producer = from.createProducer(destination);
        producer.setDeliveryDelay(DELAY_MILLIS);
        producer.send(from.createTextMessage("delayed"));
    }

    private static void expectDelayed(MessageConsumer consumer) throws JMSException {
        Message message = expect(consumer, "delayed");
        long early = message.getJMSDeliveryTime() - System.currentTimeMillis();
        assertTrue(early <= 0, "it came " + early + " ms early");
        assertEquals(message.getJMSTimestamp() + DELAY_MILLIS, message.getJMSDeliveryTime());
    }

    @Test
    void aQueueHoldsADelayedMessageUntilItsDeliveryTime() throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue);
        sendDelayed(session, queue);
        expectDelayed(consumer);
    }

    @Test
    void aTopicHoldsADelayedMessageUntilItsDeliveryTime() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(topic);
        sendDelayed(session, topic);
        expectDelayed(subscriber);
    }

    @Test
    void aDelayHoldsInATransaction() throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue);
        Session transacted = connection.createSession(Session.SESSION_TRANSACTED);
        sendDelayed(transacted, queue);
        transacted.commit();
        expectDelayed(consumer);
    }

    @Test
    void aDelayedMessageHoldsUpNoOther() throws JMSException {
        MessageProducer producer = session.createProducer(queue);
        producer.setDeliveryDelay(600_000);
        producer.send(session.createTextMessage("delayed"));
        send(queue, "prompt");
        expectQueued("prompt");
    }

    /** By default the client drops expired messages itself, which would hide a broker that delivers them. */
    private Session trustingTheBroker() throws JMSException {
        return connect("jms.localMessageExpiry=false", "jms.clientID=" + name).createSession();
    }

    private void sendTwoAndOutliveTheFirst(Destination destination) throws Exception {
        MessageProducer producer = session.createProducer(destination);
        producer.send(session.createTextMessage("brief"), DeliveryMode.PERSISTENT, 4, SHORT_LIFE_MILLIS);
        producer.send(session.createTextMessage("lasting"), DeliveryMode.PERSISTENT, 4, 600_000);
        // Only time can pass here: any consumer would take the message.
        Thread.sleep(2 * SHORT_LIFE_MILLIS);
    }

    @Test
    void aQueueDeliversNoExpiredMessage() throws Exception {
        sendTwoAndOutliveTheFirst(queue);
        expectOnly(trustingTheBroker().createConsumer(queue), "lasting");
    }

    @Test
    void aDurableSubscriptionDeliversNoExpiredMessage() throws Exception {
        Session subscribing = trustingTheBroker();
        subscribing.createDurableConsumer(topic, "news").close();
        sendTwoAndOutliveTheFirst(topic);
        expectOnly(subscribing.createDurableConsumer(topic, "news"), "lasting");
    }

    @Test
    void aGroupsIdAndSequenceArrive() throws JMSException {
        Message sent = textWith("a", "JMSXGroupID", "pallet");
        sent.setIntProperty("JMSXGroupSeq", 3);
        Message received = roundTrip(sent);
        assertEquals("pallet", received.getStringProperty("JMSXGroupID"));
        assertEquals(3, received.getIntProperty("JMSXGroupSeq"));
    }

    /** The specification only names the property. This is what applications use it for. */
    @Test
    void aGroupStaysWithOneConsumerInOrder() throws Exception {
        record Delivery(int consumer, Message message) {}
        var inbox = new Inbox<Delivery>();
        for (int consumer : List.of(0, 1)) {
            connect().createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue)
                .setMessageListener(message -> inbox.add(new Delivery(consumer, message)));
        }
        // An odd number of groups, so that taking turns would split each.
        int groups = 3;
        for (int number = 0; number < 10 * groups; number++) {
            send(queue, textWith(Integer.toString(number / groups), "JMSXGroupID", "g" + number % groups));
        }
        var owners = new HashMap<String, Integer>();
        var texts = new HashMap<String, List<String>>();
        for (int count = 0; count < 10 * groups; count++) {
            Delivery delivery = inbox.next();
            String group = delivery.message().getStringProperty("JMSXGroupID");
            assertEquals(owners.computeIfAbsent(group, any -> delivery.consumer()), delivery.consumer(), group);
            texts.computeIfAbsent(group, any -> new ArrayList<>()).add(text(delivery.message()));
        }
        texts.values().forEach(group -> assertEquals(List.of(numbers(10)), group));
    }

    @Test
    void aGroupMovesWhenItsConsumerCloses() throws JMSException {
        MessageConsumer first = session.createConsumer(queue);
        send(queue, textWith("a", "JMSXGroupID", "pallet"));
        expect(first, "a");
        MessageConsumer second = session.createConsumer(queue);
        send(queue, textWith("b", "JMSXGroupID", "pallet"));
        expectNothing(second);
        first.close();
        expect(second, "b");
    }
}
