import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.QueueBrowser;
import jakarta.jms.QueueConnection;
import jakarta.jms.QueueRequestor;
import jakarta.jms.QueueSession;
import jakarta.jms.Session;
import jakarta.jms.TemporaryQueue;
import jakarta.jms.TextMessage;
import java.util.ArrayList;
import java.util.Enumeration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jakarta Messaging 3.1, section 4.1: queues. */
final class PointToPointTest extends Fixture {
    private static List<String> browse(QueueBrowser browser) throws JMSException {
        var texts = new ArrayList<String>();
        for (Enumeration<?> messages = browser.getEnumeration(); messages.hasMoreElements(); ) {
            texts.add(text((Message) messages.nextElement()));
        }
        return texts;
    }

    @Test
    void aQueueKeepsMessagesAfterTheirSenderHasGone() throws JMSException {
        try (Connection sender = connect()) {
            send(sender.createSession(), queue, "a", "b");
        }
        expectQueued("a", "b");
    }

    @Test
    void eachMessageGoesToOneConsumer() throws Exception {
        var inbox = new Inbox<Message>();
        for (int count = 0; count < 3; count++) {
            connect().createSession().createConsumer(queue).setMessageListener(inbox::add);
        }
        send(queue, numbers(30));
        var received = new HashSet<String>();
        for (int count = 0; count < 30; count++) {
            received.add(text(inbox.next()));
        }
        assertEquals(Set.of(numbers(30)), received);
        inbox.expectNothing();
    }

    @Test
    void aBrowserShowsMessagesInOrderAndLeavesThemAsNew() throws JMSException {
        send(queue, "a", "b");
        assertEquals(List.of("a", "b"), browse(session.createBrowser(queue)));
        MessageConsumer consumer = session.createConsumer(queue);
        assertDelivery(1, expect(consumer, "a"));
        assertDelivery(1, expect(consumer, "b"));
    }

    @Test
    void aBrowserOfAnEmptyQueueShowsNothing() throws JMSException {
        send(queue, "gone");
        expectQueued("gone");
        assertEquals(List.of(), browse(session.createBrowser(queue)));
    }

    @Test
    void aBrowserShowsOnlyWhatItsSelectorSelects() throws JMSException {
        for (int number = 0; number < 4; number++) {
            send(queue, textWith("m" + number, "number", number));
        }
        assertEquals(List.of("m2", "m3"), browse(session.createBrowser(queue, "number > 1")));
    }

    @Test
    void eachEnumerationStartsFromTheFront() throws JMSException {
        send(queue, "a");
        QueueBrowser browser = session.createBrowser(queue);
        assertEquals(List.of("a"), browse(browser));
        send(queue, "b");
        assertEquals(List.of("a", "b"), browse(browser));
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 7})
    void aBrowserShowsMoreThanItPrefetches(int prefetch) throws JMSException {
        send(queue, numbers(50));
        Session browsing = connect("jms.prefetchPolicy.all=" + prefetch).createSession();
        assertEquals(List.of(numbers(50)), browse(browsing.createBrowser(queue)));
    }

    @Test
    void aBrowserInATransactionConsumesNothing() throws JMSException {
        send(queue, "a");
        Session transacted = connection.createSession(Session.SESSION_TRANSACTED);
        assertEquals(List.of("a"), browse(transacted.createBrowser(queue)));
        transacted.commit();
        expectQueued("a");
    }

    @Test
    void anyConnectionCanSendToATemporaryQueue() throws JMSException {
        TemporaryQueue temporary = session.createTemporaryQueue();
        send(connect().createSession(), temporary, "reply");
        expectOnly(session.createConsumer(temporary), "reply");
    }

    @Test
    void aTemporaryQueueOutlivesItsSessionAndItsConsumers() throws JMSException {
        TemporaryQueue temporary;
        try (Session creator = connection.createSession()) {
            temporary = creator.createTemporaryQueue();
            creator.createConsumer(temporary).close();
        }
        send(temporary, "kept");
        expectOnly(session.createConsumer(temporary), "kept");
    }

    @Test
    void onlyItsOwnConnectionConsumesFromATemporaryQueue() throws JMSException {
        TemporaryQueue temporary = session.createTemporaryQueue();
        Session stranger = connect().createSession();
        assertThrows(InvalidDestinationException.class, () -> stranger.createConsumer(temporary));
    }

    /** As another connection knows it. The creator's own object remembers its deletion, and never asks the broker. */
    private Destination asReplyAddress(TemporaryQueue temporary) throws JMSException {
        Message request = session.createMessage();
        request.setJMSReplyTo(temporary);
        return roundTrip(request).getJMSReplyTo();
    }

    @Test
    void aDeletedTemporaryQueueTakesNoMessages() throws JMSException {
        TemporaryQueue temporary = connect().createSession().createTemporaryQueue();
        Destination address = asReplyAddress(temporary);
        temporary.delete();
        assertThrows(InvalidDestinationException.class, () -> send(address, "too late"));
    }

    @Test
    void aTemporaryQueueEndsWithItsConnection() throws JMSException {
        Destination address;
        try (Connection creator = connect()) {
            address = asReplyAddress(creator.createSession().createTemporaryQueue());
        }
        assertThrows(InvalidDestinationException.class, () -> send(address, "too late"));
    }

    @Test
    void aQueueRequestorGetsItsReplies() throws JMSException {
        Responder.serve(connect(), queue);
        QueueConnection classic = closedAfterwards(factory(AMQP).createQueueConnection());
        classic.start();
        QueueSession asking = classic.createQueueSession(false, Session.AUTO_ACKNOWLEDGE);
        var requestor = new QueueRequestor(asking, queue);
        assertEquals("re: a", text(requestor.request(asking.createTextMessage("a"))));
        assertEquals("re: b", text(requestor.request(asking.createTextMessage("b"))));
        requestor.close();
    }

    @Test
    void aConsumerWithoutPrefetchTakesOnlyWhatItAsksFor() throws JMSException {
        MessageConsumer first = connect(NO_PREFETCH).createSession().createConsumer(queue);
        MessageConsumer second = connect(NO_PREFETCH).createSession().createConsumer(queue);
        send(queue, "a", "b", "c", "d");
        expect(first, "a");
        expect(second, "b", "c");
        expectOnly(first, "d");
    }

    @Test
    void aReceiveWithoutPrefetchThatTimedOutTakesNothingLater() throws JMSException {
        expectNothing(connect(NO_PREFETCH).createSession().createConsumer(queue));
        send(queue, "later");
        expectQueued("later");
    }

    @Test
    void aListenerWithoutPrefetchGetsEveryMessage() throws Exception {
        var inbox = new Inbox<Message>();
        connect(NO_PREFETCH).createSession().createConsumer(queue).setMessageListener(inbox::add);
        send(queue, numbers(5));
        for (String text : numbers(5)) {
            assertEquals(text, text(inbox.next()));
        }
    }

    @ParameterizedTest
    @ValueSource(ints = {0, 1, 1000})
    void receiveNoWaitReturnsWhatIsQueuedAndThenNull(int prefetch) throws JMSException {
        send(queue, "a", "b");
        MessageConsumer consumer = connect("jms.prefetchPolicy.all=" + prefetch).createSession().createConsumer(queue);
        for (String text : List.of("a", "b")) {
            assertEquals(text, assertInstanceOf(TextMessage.class, consumer.receiveNoWait()).getText());
        }
        assertNull(consumer.receiveNoWait());
    }

    @Test
    void aConsumerThatFoundNothingStillGetsLaterMessages() throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue);
        assertNull(consumer.receiveNoWait());
        send(queue, "later");
        expect(consumer, "later");
    }
}
