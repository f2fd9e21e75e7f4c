import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Jakarta Messaging 3.1, section 6.2.7: transacted sessions. */
final class TransactionsTest extends Fixture {
    private Session transacted;

    @BeforeEach
    void begin() throws JMSException {
        transacted = connection.createSession(Session.SESSION_TRANSACTED);
    }

    @Test
    void sendsAppearOnlyOnCommit() throws JMSException {
        MessageConsumer consumer = session.createConsumer(queue);
        send(transacted, queue, "a", "b");
        expectNothing(consumer);
        transacted.commit();
        expectOnly(consumer, "a", "b");
    }

    @Test
    void rollbackDiscardsSendsAndBeginsAnotherTransaction() throws JMSException {
        send(transacted, queue, "discarded");
        transacted.rollback();
        send(transacted, queue, "kept");
        transacted.commit();
        expectQueued("kept");
    }

    @Test
    void commitConsumesWhatWasReceivedAndNoMore() throws JMSException {
        send(queue, "a", "b", "c");
        expect(transacted.createConsumer(queue), "a", "b");
        transacted.commit();
        transacted.close();
        expectQueued("c");
    }

    @Test
    void rollbackRedeliversInOrder() throws JMSException {
        send(queue, "a", "b", "c");
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "a", "b");
        transacted.rollback();
        assertDelivery(2, expect(consumer, "a"));
        assertDelivery(2, expect(consumer, "b"));
        expectOnly(consumer, "c");
    }

    @Test
    void rollbackDoesNotCountADeliveryOfWhatWasOnlyPrefetched() throws JMSException {
        send(queue, "received", "prefetched");
        MessageConsumer consumer = transacted.createConsumer(queue);
        expect(consumer, "received");
        transacted.rollback();
        assertDelivery(1, expect(consumer, "received", "prefetched"));
    }

    @Test
    void eachRollbackCountsADelivery() throws JMSException {
        send(queue, "a");
        MessageConsumer consumer = transacted.createConsumer(queue);
        for (int count = 1; count <= 4; count++) {
            assertDelivery(count, next(consumer));
            transacted.rollback();
        }
    }

    @Test
    void aReceiveAndItsSendsCommitTogether() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(topic);
        send(queue, "order");
        expect(transacted.createConsumer(queue), "order");
        send(transacted, topic, "event");
        send(transacted, queue, "invoice");
        transacted.commit();
        transacted.close();
        expectOnly(subscriber, "event");
        expectQueued("invoice");
    }

    @Test
    void aReceiveAndItsSendsRollBackTogether() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(topic);
        send(queue, "order");
        expect(transacted.createConsumer(queue), "order");
        send(transacted, topic, "event");
        send(transacted, queue, "invoice");
        transacted.rollback();
        transacted.close();
        expectNothing(subscriber);
        expectQueued("order");
    }

    @Test
    void closingTheSessionRollsBack() throws JMSException {
        send(queue, "received");
        next(transacted.createConsumer(queue));
        send(transacted, queue, "sent");
        transacted.close();
        MessageConsumer consumer = session.createConsumer(queue);
        assertDelivery(2, expect(consumer, "received"));
        expectNothing(consumer);
    }

    @Test
    void aClosedConsumersReceivesStillCommit() throws JMSException {
        send(queue, "a", "b");
        try (MessageConsumer consumer = transacted.createConsumer(queue)) {
            expect(consumer, "a");
        }
        transacted.commit();
        expectQueued("b");
    }

    @Test
    void aClosedConsumersReceivesStillRollBack() throws JMSException {
        send(queue, "a");
        try (MessageConsumer consumer = transacted.createConsumer(queue)) {
            expect(consumer, "a");
        }
        transacted.rollback();
        assertDelivery(2, expect(session.createConsumer(queue), "a"));
    }

    @Test
    void aSubscribersRollbackRedeliversToItAlone() throws JMSException {
        MessageConsumer undecided = transacted.createConsumer(topic);
        MessageConsumer other = session.createConsumer(topic);
        send(topic, "event");
        expect(undecided, "event");
        transacted.rollback();
        assertDelivery(2, expect(undecided, "event"));
        expectOnly(other, "event");
    }

    @Test
    void sessionsOfOneConnectionHaveSeparateTransactions() throws JMSException {
        Session other = connection.createSession(Session.SESSION_TRANSACTED);
        send(transacted, queue, "discarded");
        send(other, queue, "kept");
        transacted.rollback();
        other.commit();
        expectQueued("kept");
    }

    @Test
    void anEmptyTransactionCommitsAndRollsBack() throws JMSException {
        transacted.commit();
        transacted.rollback();
        send(transacted, queue, "after");
        transacted.commit();
        expectQueued("after");
    }

    @Test
    void aTransactionMayHoldMoreMessagesThanALinkHasCredit() throws JMSException {
        String[] texts = numbers(2500);
        send(transacted, queue, texts);
        transacted.commit();
        expect(transacted.createConsumer(queue), texts);
        transacted.commit();
        transacted.close();
        expectQueued();
    }

    @Test
    void aBodyOfFiveMegabytesCommits() throws JMSException {
        String text = "0123456789".repeat(500_000);
        send(transacted, queue, text);
        transacted.commit();
        assertTrue(text.equals(text(next(session.createConsumer(queue)))), "the text has changed");
    }
}
