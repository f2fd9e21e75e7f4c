import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import jakarta.jms.ConnectionFactory;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TextMessage;
import java.util.HashSet;
import java.util.Set;
import org.junit.jupiter.api.Test;
import org.springframework.jms.connection.JmsTransactionManager;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** Spring's listener container and template, with transacted sessions. */
final class SpringTest extends Fixture {
    private final ConnectionFactory factory = factory(AMQP);
    private final DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
    private final Inbox<Message> heard = new Inbox<>();

    private void listen(Destination destination, SessionAwareMessageListener<Message> listener) {
        container.setConnectionFactory(factory);
        container.setDestination(destination);
        container.setSessionTransacted(true);
        container.setReceiveTimeout(QUIET_MILLIS);
        container.setErrorHandler(expected -> {});
        container.setMessageListener(listener);
        container.afterPropertiesSet();
        container.start();
        closedAfterwards(container::shutdown);
    }

    /** Replies to each attempt, and fails the first two. */
    private void failTwice(Message message, Session transacted) throws JMSException {
        int attempt = message.getIntProperty("JMSXDeliveryCount");
        send(transacted, topic, "attempt " + attempt);
        heard.add(message);
        if (attempt < 3) {
            throw new IllegalArgumentException("attempt " + attempt + " fails");
        }
    }

    private void expectOnlyTheThirdAttemptToCommit() throws Exception {
        MessageConsumer replies = session.createConsumer(topic);
        send(queue, "order");
        listen(queue, this::failTwice);
        for (int count = 1; count <= 3; count++) {
            assertDelivery(count, heard.next());
        }
        expectOnly(replies, "attempt 3");
        container.shutdown();
        heard.expectNothing();
        expectQueued();
    }

    @Test
    void aFailingListenerRollsBackItsReplyAndGetsTheMessageAgain() throws Exception {
        expectOnlyTheThirdAttemptToCommit();
    }

    /** The container then opens and closes a connection around every receive. */
    @Test
    void aFailingListenerRollsBackUnderATransactionManager() throws Exception {
        container.setTransactionManager(new JmsTransactionManager(factory));
        expectOnlyTheThirdAttemptToCommit();
    }

    @Test
    void concurrentListenersHandleEachMessageOnce() throws Exception {
        container.setConcurrentConsumers(3);
        listen(queue, (message, transacted) -> heard.add(message));
        send(queue, numbers(60));
        var texts = new HashSet<String>();
        for (int count = 0; count < 60; count++) {
            texts.add(text(heard.next()));
        }
        container.shutdown();
        assertEquals(Set.of(numbers(60)), texts);
        heard.expectNothing();
        expectQueued();
    }

    @Test
    void aContainerResumesASharedDurableSubscription() throws Exception {
        session.createSharedDurableConsumer(topic, name).close();
        send(topic, "while away");
        container.setSubscriptionDurable(true);
        container.setSubscriptionShared(true);
        container.setSubscriptionName(name);
        listen(topic, (message, transacted) -> heard.add(message));
        assertEquals("while away", text(heard.next()));
    }

    @Test
    void aTemplatesRequestIsAnswered() throws JMSException {
        Responder.serve(connection, queue);
        var template = new JmsTemplate(factory);
        template.setReceiveTimeout(PATIENCE_MILLIS);
        Message reply = template.sendAndReceive(queue, asking -> asking.createTextMessage("a"));
        assertEquals("re: a", assertInstanceOf(TextMessage.class, reply).getText());
    }
}
