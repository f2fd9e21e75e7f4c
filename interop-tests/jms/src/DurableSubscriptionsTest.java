import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Jakarta Messaging 3.1, section 8.3.3: unshared durable subscriptions. */
final class DurableSubscriptionsTest extends Fixture {
    private Connection client;
    private Session owner;

    @BeforeEach
    void identify() throws JMSException {
        client = connectAs(name);
        owner = client.createSession();
    }

    private void reconnect() throws JMSException {
        client.close();
        identify();
    }

    @Test
    void itKeepsWhatIsPublishedWhileItsClientIsAway() throws JMSException {
        owner.createDurableSubscriber(topic, "news");
        client.close();
        send(topic, "a", "b");
        identify();
        expectOnly(owner.createDurableSubscriber(topic, "news"), "a", "b");
    }

    @Test
    void itKeepsWhatWasNotAcknowledged() throws JMSException {
        MessageConsumer first = client.createSession(Session.CLIENT_ACKNOWLEDGE).createDurableConsumer(topic, "news");
        send(topic, "a", "b");
        expect(first, "a").acknowledge();
        expect(first, "b");
        reconnect();
        assertDelivery(2, expect(owner.createDurableConsumer(topic, "news"), "b"));
    }

    @Test
    void itsSelectorAppliesWhileItHasNoConsumer() throws JMSException {
        owner.createDurableConsumer(topic, "news", "colour = 'red'", false).close();
        send(topic, textWith("blue", "colour", "blue"));
        send(topic, textWith("red", "colour", "red"));
        expectOnly(owner.createDurableConsumer(topic, "news", "colour = 'red'", false), "red");
    }

    @Test
    void eachNameAndEachClientIdHasItsOwn() throws JMSException {
        List<MessageConsumer> consumers = List.of(
            owner.createDurableConsumer(topic, "news"),
            owner.createDurableConsumer(topic, "more news"),
            connectAs(name + "-other").createSession().createDurableConsumer(topic, "news"));
        send(topic, "a");
        for (MessageConsumer consumer : consumers) {
            expectOnly(consumer, "a");
        }
    }

    @Test
    void itNeedsAClientId() {
        assertThrows(jakarta.jms.IllegalStateException.class, () -> session.createDurableConsumer(topic, name));
    }

    @Test
    void itHasOneConsumerAtATime() throws JMSException {
        MessageConsumer first = owner.createDurableConsumer(topic, "news");
        assertThrows(JMSException.class, () -> client.createSession().createDurableConsumer(topic, "news"));
        send(topic, "a");
        expect(first, "a");
    }

    @Test
    void anotherSelectorStartsItAfresh() throws JMSException {
        owner.createDurableConsumer(topic, "news", "weight > 1", false).close();
        send(topic, textWith("old", "weight", 9));
        MessageConsumer changed = owner.createDurableConsumer(topic, "news", "weight > 5", false);
        send(topic, textWith("light", "weight", 2));
        send(topic, textWith("heavy", "weight", 9));
        expectOnly(changed, "heavy");
    }

    @Test
    void anotherTopicStartsItAfresh() throws JMSException {
        Topic other = session.createTopic(name + "-other");
        owner.createDurableConsumer(topic, "news").close();
        send(topic, "old");
        MessageConsumer changed = owner.createDurableConsumer(other, "news");
        send(topic, "old topic");
        send(other, "new topic");
        expectOnly(changed, "new topic");
    }

    @Test
    void anotherNoLocalStartsItAfresh() throws JMSException {
        owner.createDurableConsumer(topic, "news", null, false).close();
        send(topic, "old");
        MessageConsumer changed = owner.createDurableConsumer(topic, "news", null, true);
        send(owner, topic, "own");
        send(topic, "new");
        expectOnly(changed, "new");
    }

    @Test
    void noLocalLeavesOutEveryConnectionWithItsClientId() throws JMSException {
        owner.createDurableConsumer(topic, "news", null, true).close();
        send(owner, topic, "first connection");
        reconnect();
        send(owner, topic, "second connection");
        send(topic, "another's");
        expectOnly(owner.createDurableConsumer(topic, "news", null, true), "another's");
    }

    @Test
    void unsubscribeDiscardsItsMessages() throws JMSException {
        owner.createDurableConsumer(topic, "news").close();
        send(topic, "before");
        reconnect();
        owner.unsubscribe("news");
        send(topic, "after");
        expectNothing(owner.createDurableConsumer(topic, "news"));
    }

    @Test
    void unsubscribeRefusesAnUnknownName() {
        assertThrows(InvalidDestinationException.class, () -> owner.unsubscribe("news"));
    }

    @Test
    void unsubscribeRefusesANameThatHasGone() throws JMSException {
        owner.createDurableConsumer(topic, "news").close();
        owner.unsubscribe("news");
        assertThrows(InvalidDestinationException.class, () -> owner.unsubscribe("news"));
    }

    @Test
    void unsubscribeRefusesOneThatHasAConsumer() throws JMSException {
        MessageConsumer consumer = owner.createDurableConsumer(topic, "news");
        assertThrows(JMSException.class, () -> owner.unsubscribe("news"));
        send(topic, "a");
        expect(consumer, "a");
    }

    @Test
    void unsubscribeCannotReachAnotherClientIds() throws JMSException {
        owner.createDurableConsumer(topic, "news").close();
        send(topic, "a");
        Session stranger = connectAs(name + "-other").createSession();
        assertThrows(InvalidDestinationException.class, () -> stranger.unsubscribe("news"));
        expect(owner.createDurableConsumer(topic, "news"), "a");
    }
}
