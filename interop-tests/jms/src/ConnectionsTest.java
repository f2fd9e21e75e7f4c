import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.InvalidClientIDException;
import jakarta.jms.JMSException;
import jakarta.jms.JMSSecurityException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import java.util.ArrayList;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;

/** Jakarta Messaging 3.1, section 6.1: connections. */
final class ConnectionsTest extends Fixture {
    @Test
    void aWrongPasswordIsRefused() {
        assertThrows(JMSSecurityException.class, () -> factory(AMQP).createConnection("guest", "wrong").start());
    }

    @Test
    void anUnknownUserIsRefused() {
        assertThrows(JMSSecurityException.class, () -> factory(AMQP).createConnection(name, "guest").start());
    }

    @Test
    void aClientIdInUseIsRefusedAndItsOwnerGoesOn() throws JMSException {
        Connection owner = connectAs(name);
        Connection second = unstarted();
        assertThrows(InvalidClientIDException.class, () -> second.setClientID(name));
        send(owner.createSession(), queue, "still here");
        expectQueued("still here");
    }

    @Test
    void aClientIdIsFreeOnceItsConnectionHasClosed() throws JMSException {
        for (int turn = 0; turn < 5; turn++) {
            try (Connection next = unstarted()) {
                next.setClientID(name);
                send(next.createSession(), queue, Integer.toString(turn));
            }
        }
        expectQueued(numbers(5));
    }

    @Test
    void nothingIsDeliveredBeforeStart() throws JMSException {
        Connection waiting = unstarted();
        MessageConsumer consumer = waiting.createSession().createConsumer(queue);
        send(queue, "early");
        expectNothing(consumer);
        waiting.start();
        expect(consumer, "early");
    }

    @Test
    void aConnectionThatWasNeverStartedCanSend() throws JMSException {
        send(unstarted().createSession(), queue, "sent");
        expectQueued("sent");
    }

    @Test
    void stopPausesAListenerAndStartResumesIt() throws Exception {
        var inbox = new Inbox<Message>();
        Connection paused = connect();
        paused.createSession().createConsumer(queue).setMessageListener(inbox::add);
        send(queue, "before");
        assertEquals("before", text(inbox.next()));
        paused.stop();
        send(queue, "during");
        inbox.expectNothing();
        paused.start();
        assertEquals("during", text(inbox.next()));
    }

    @Test
    void closeEndsAPendingReceiveWithNull() throws Exception {
        Connection closing = connect();
        MessageConsumer consumer = closing.createSession().createConsumer(queue);
        var receive = new FutureTask<Message>(consumer::receive);
        var receiver = new Thread(receive);
        receiver.start();
        while (receiver.isAlive() && receiver.getState() != Thread.State.WAITING) {
            Thread.sleep(1);
        }
        closing.close();
        assertNull(receive.get(PATIENCE_MILLIS, TimeUnit.MILLISECONDS));
    }

    @Test
    void closeAcknowledgesNothing() throws JMSException {
        send(queue, "held");
        try (Connection closing = connect()) {
            next(closing.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue));
        }
        assertDelivery(2, expect(session.createConsumer(queue), "held"));
    }

    @Test
    void closeRollsBackATransaction() throws JMSException {
        send(queue, "received");
        try (Connection closing = connect()) {
            Session transacted = closing.createSession(Session.SESSION_TRANSACTED);
            next(transacted.createConsumer(queue));
            send(transacted, queue, "sent");
        }
        expectQueued("received");
    }

    @Test
    void theExceptionListenerHearsOfALostConnection() throws Exception {
        var problems = new Inbox<JMSException>();
        Session lost;
        try (var relay = new Relay()) {
            Connection relayed = connect(factory(relay.address()));
            relayed.setExceptionListener(problems::add);
            lost = relayed.createSession();
        }
        assertNotNull(problems.next());
        assertThrows(JMSException.class, () -> send(lost, queue, "too late"));
    }

    @Test
    void theExceptionListenerHearsNothingOfAnOrderlyClose() throws Exception {
        var problems = new Inbox<JMSException>();
        try (Connection closing = connect()) {
            closing.setExceptionListener(problems::add);
            closing.createSession().createConsumer(queue);
        }
        problems.expectNothing();
    }

    @Test
    void whatALostConnectionHadNotAcknowledgedIsRedelivered() throws Exception {
        send(queue, "held");
        try (var relay = new Relay()) {
            next(connect(factory(relay.address())).createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue));
        }
        assertDelivery(2, expect(session.createConsumer(queue), "held"));
    }

    @Test
    void aLostConnectionsTransactionIsRolledBack() throws Exception {
        send(queue, "received");
        try (var relay = new Relay()) {
            Session transacted = connect(factory(relay.address())).createSession(Session.SESSION_TRANSACTED);
            next(transacted.createConsumer(queue));
            send(transacted, queue, "sent");
        }
        expectQueued("received");
    }

    @Test
    void oneConnectionCarriesManySessions() throws JMSException {
        var consumers = new ArrayList<MessageConsumer>();
        for (int count = 0; count < 50; count++) {
            consumers.add(connection.createSession().createConsumer(topic));
        }
        send(topic, "to all");
        for (MessageConsumer consumer : consumers) {
            expect(consumer, "to all");
        }
    }
}
