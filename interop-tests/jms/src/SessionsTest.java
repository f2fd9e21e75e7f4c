import static org.junit.jupiter.api.Assertions.assertEquals;

import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.qpid.jms.JmsMessageConsumer;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jakarta Messaging 3.1, section 6.2: acknowledgement, recovery and order. */
final class SessionsTest extends Fixture {
    /** Qpid JMS's own mode, in which acknowledging a message covers that one alone. */
    private static final int INDIVIDUAL_ACKNOWLEDGE = 101;

    @ParameterizedTest
    @ValueSource(ints = {Session.AUTO_ACKNOWLEDGE, Session.DUPS_OK_ACKNOWLEDGE})
    void aSessionThatAcknowledgesByItselfConsumesWhatItReceives(int mode) throws JMSException {
        send(queue, "a", "b", "c");
        try (Session consuming = connection.createSession(mode)) {
            expect(consuming.createConsumer(queue), "a", "b");
        }
        expectQueued("c");
    }

    @Test
    void aListenerThatReturnsHasAcknowledged() throws Exception {
        var inbox = new Inbox<Message>();
        send(queue, "a");
        try (Session listening = connection.createSession()) {
            listening.createConsumer(queue).setMessageListener(inbox::add);
            assertEquals("a", text(inbox.next()));
        }
        expectQueued();
    }

    /** JMS would also count the delivery, but Qpid JMS answers `released`, which AMQP forbids a broker to count. */
    @Test
    void aListenerThatThrowsGetsTheMessageAgain() throws Exception {
        var inbox = new Inbox<Message>();
        var failed = new AtomicBoolean();
        send(queue, "a");
        connection.createSession().createConsumer(queue).setMessageListener(message -> {
            if (!failed.getAndSet(true)) {
                throw new IllegalArgumentException("the first attempt fails");
            }
            inbox.add(message);
        });
        assertEquals("a", text(inbox.next()));
    }

    @Test
    void aClientAcknowledgementCoversAllThatTheSessionHasDelivered() throws JMSException {
        Queue other = session.createQueue(name + "-other");
        send(queue, "a", "b", "c");
        send(other, "x");
        try (Session client = connection.createSession(Session.CLIENT_ACKNOWLEDGE)) {
            MessageConsumer consumer = client.createConsumer(queue);
            Message first = expect(consumer, "a");
            expect(consumer, "b");
            expect(client.createConsumer(other), "x");
            first.acknowledge();
            expect(consumer, "c");
        }
        expectQueued("c");
        expectNothing(session.createConsumer(other));
    }

    @Test
    void anIndividualAcknowledgementCoversOneMessage() throws JMSException {
        send(queue, "a", "b", "c");
        try (Session individual = connection.createSession(INDIVIDUAL_ACKNOWLEDGE)) {
            MessageConsumer consumer = individual.createConsumer(queue);
            Message second = expect(consumer, "a", "b");
            expect(consumer, "c");
            second.acknowledge();
        }
        expectQueued("a", "c");
    }

    @Test
    void aMessageCanBeAcknowledgedAfterItsConsumerHasClosed() throws JMSException {
        send(queue, "a");
        try (Session client = connection.createSession(Session.CLIENT_ACKNOWLEDGE)) {
            MessageConsumer consumer = client.createConsumer(queue);
            Message held = next(consumer);
            consumer.close();
            expectQueued();
            held.acknowledge();
        }
        expectQueued();
    }

    @Test
    void recoverStartsAgainFromTheFirstUnacknowledgedMessage() throws JMSException {
        send(queue, "a", "b", "c", "d");
        Session client = connection.createSession(Session.CLIENT_ACKNOWLEDGE);
        MessageConsumer consumer = client.createConsumer(queue);
        expect(consumer, "a").acknowledge();
        expect(consumer, "b", "c");
        client.recover();
        assertDelivery(2, expect(consumer, "b"));
        assertDelivery(2, expect(consumer, "c"));
        assertDelivery(1, expect(consumer, "d"));
    }

    @Test
    void eachSessionThatClosesWithoutAcknowledgingCountsADelivery() throws JMSException {
        send(queue, "a");
        for (int count = 1; count <= 4; count++) {
            try (Session client = connection.createSession(Session.CLIENT_ACKNOWLEDGE)) {
                assertDelivery(count, next(client.createConsumer(queue)));
            }
        }
    }

    @Test
    void aClosedConsumersPrefetchedMessagesGoToTheNextInOrderAndAsNew() throws Exception {
        String[] texts = numbers(20);
        try (MessageConsumer first = session.createConsumer(queue)) {
            sendToBePrefetched(first, texts);
            expect(first, texts[0]);
        }
        MessageConsumer second = session.createConsumer(queue);
        for (int index = 1; index < texts.length; index++) {
            assertDelivery(1, expect(second, texts[index]));
        }
    }

    @Test
    void aClosedConsumerGivesUpWhatItPrefetchedAndKeepsWhatItDelivered() throws Exception {
        try (Session client = connection.createSession(Session.CLIENT_ACKNOWLEDGE)) {
            try (MessageConsumer first = client.createConsumer(queue)) {
                sendToBePrefetched(first, "a", "b", "c");
                expect(first, "a");
            }
            expectQueued("b", "c");
        }
        expectQueued("a");
    }

    /** Returns once the consumer's client holds them all. */
    private void sendToBePrefetched(MessageConsumer consumer, String... texts) throws Exception {
        var arrivals = new Inbox<MessageConsumer>();
        ((JmsMessageConsumer) consumer).setAvailableListener(arrivals::add);
        send(queue, texts);
        for (int count = 0; count < texts.length; count++) {
            arrivals.next();
        }
    }

    /** More than the client's credit of 1,000, so that it has to be renewed. */
    @ParameterizedTest
    @ValueSource(ints = {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT})
    void aSessionsMessagesArriveInTheOrderOfSending(int mode) throws JMSException {
        String[] texts = numbers(2500);
        Session sending = connect("jms.forceAsyncSend=true").createSession();
        MessageConsumer consumer = session.createConsumer(queue);
        MessageProducer producer = sending.createProducer(queue);
        producer.setDeliveryMode(mode);
        for (String text : texts) {
            producer.send(sending.createTextMessage(text));
        }
        expectOnly(consumer, texts);
    }

    /** Section 3.4.10 asks only that expedited messages, from 5 up, go ahead of normal ones. */
    @Test
    void expeditedMessagesOvertakeNormalOnes() throws JMSException {
        MessageProducer producer = session.createProducer(queue);
        producer.send(session.createTextMessage("normal 1"), DeliveryMode.PERSISTENT, 4, 0);
        producer.send(session.createTextMessage("expedited 1"), DeliveryMode.PERSISTENT, 9, 0);
        producer.send(session.createTextMessage("normal 2"), DeliveryMode.PERSISTENT, 4, 0);
        producer.send(session.createTextMessage("expedited 2"), DeliveryMode.PERSISTENT, 9, 0);
        expectQueued("expedited 1", "expedited 2", "normal 1", "normal 2");
    }
}
