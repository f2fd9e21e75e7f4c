import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.Connection;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jakarta Messaging 3.1, sections 8.3.2 and 8.3.4: shared subscriptions, durable or not. */
final class SharedSubscriptionsTest extends Fixture {
    /** Without prefetch, the test decides which consumer gets which message. */
    private Session anonymous() throws JMSException {
        return connect(NO_PREFETCH).createSession();
    }

    private Connection identified() throws JMSException {
        return connect(NO_PREFETCH, "jms.clientID=" + name);
    }

    private MessageConsumer join(Session member, boolean durable, String selector) throws JMSException {
        return durable
            ? member.createSharedDurableConsumer(topic, name, selector)
            : member.createSharedConsumer(topic, name, selector);
    }

    private void expectSharing(MessageConsumer first, MessageConsumer second) throws JMSException {
        send(topic, "a", "b", "c");
        expect(first, "a");
        expect(second, "b");
        expectOnly(first, "c");
        expectNothing(second);
    }

    @ParameterizedTest(name = "durable: {0}")
    @ValueSource(booleans = {false, true})
    void connectionsWithoutAClientIdShareItsMessages(boolean durable) throws JMSException {
        expectSharing(join(anonymous(), durable, null), join(anonymous(), durable, null));
    }

    @ParameterizedTest(name = "durable: {0}")
    @ValueSource(booleans = {false, true})
    void sessionsWithOneClientIdShareItsMessages(boolean durable) throws JMSException {
        Connection client = identified();
        expectSharing(join(client.createSession(), durable, null), join(client.createSession(), durable, null));
    }

    @ParameterizedTest(name = "durable: {0}")
    @ValueSource(booleans = {false, true})
    void aClientIdMakesItAnotherSubscription(boolean durable) throws JMSException {
        MessageConsumer without = join(anonymous(), durable, null);
        MessageConsumer with = join(identified().createSession(), durable, null);
        send(topic, "a");
        expect(without, "a");
        expect(with, "a");
    }

    @ParameterizedTest(name = "durable: {0}")
    @ValueSource(booleans = {false, true})
    void itsSelectorApplies(boolean durable) throws JMSException {
        MessageConsumer consumer = join(session, durable, "colour = 'red'");
        send(topic, textWith("blue", "colour", "blue"));
        send(topic, textWith("red", "colour", "red"));
        expectOnly(consumer, "red");
    }

    @ParameterizedTest(name = "durable: {0}")
    @ValueSource(booleans = {false, true})
    void aLeaversUnacknowledgedMessagesGoToThoseWhoStay(boolean durable) throws JMSException {
        MessageConsumer stayer = join(anonymous(), durable, null);
        try (Connection leaver = connect()) {
            MessageConsumer consumer = join(leaver.createSession(Session.CLIENT_ACKNOWLEDGE), durable, null);
            send(topic, "a");
            expect(consumer, "a");
        }
        assertDelivery(2, expect(stayer, "a"));
    }

    @ParameterizedTest(name = "durable: {0}")
    @ValueSource(booleans = {false, true})
    void anotherSelectorIsRefusedWhileItHasAConsumer(boolean durable) throws JMSException {
        MessageConsumer first = join(session, durable, "weight > 1");
        Session second = anonymous();
        assertThrows(JMSException.class, () -> join(second, durable, "weight > 5"));
        send(topic, textWith("light", "weight", 2));
        expect(first, "light");
    }

    @ParameterizedTest(name = "durable: {0}")
    @ValueSource(booleans = {false, true})
    void anotherTopicIsRefusedWhileItHasAConsumer(boolean durable) throws JMSException {
        join(session, durable, null);
        Session second = anonymous();
        topic = session.createTopic(name + "-other");
        assertThrows(JMSException.class, () -> join(second, durable, null));
    }

    @Test
    void aDurableAndANonDurableOneOfTheSameNameAreSeparate() throws JMSException {
        MessageConsumer durable = join(anonymous(), true, null);
        MessageConsumer passing = join(anonymous(), false, null);
        send(topic, "a");
        expect(durable, "a");
        expect(passing, "a");
    }

    @Test
    void aNonDurableOneEndsWithItsLastConsumer() throws JMSException {
        Session member = anonymous();
        MessageConsumer first = join(member, false, null);
        send(topic, "unread");
        first.close();
        send(topic, "between");
        MessageConsumer second = join(member, false, null);
        send(topic, "new");
        expectOnly(second, "new");
    }

    @ParameterizedTest(name = "client id: {0}")
    @ValueSource(booleans = {false, true})
    void aDurableOneKeepsMessagesWhileItHasNoConsumer(boolean hasClientId) throws JMSException {
        try (Connection first = hasClientId ? identified() : connect()) {
            join(first.createSession(), true, null);
        }
        send(topic, "a", "b");
        expectOnly(join((hasClientId ? identified() : connect()).createSession(), true, null), "a", "b");
    }

    @ParameterizedTest(name = "client id: {0}")
    @ValueSource(booleans = {false, true})
    void unsubscribeDiscardsADurableOnesMessages(boolean hasClientId) throws JMSException {
        try (Connection first = hasClientId ? identified() : connect()) {
            join(first.createSession(), true, null);
        }
        send(topic, "a");
        Session later = (hasClientId ? identified() : connect()).createSession();
        later.unsubscribe(name);
        expectNothing(join(later, true, null));
    }

    @Test
    void anotherSelectorStartsAnIdleDurableOneAfresh() throws JMSException {
        join(session, true, "weight > 1").close();
        send(topic, textWith("old", "weight", 9));
        MessageConsumer changed = join(session, true, "weight > 5");
        send(topic, textWith("light", "weight", 2));
        send(topic, textWith("heavy", "weight", 9));
        expectOnly(changed, "heavy");
    }

    @Test
    void unsubscribeRefusesOneThatAnotherConnectionConsumes() throws JMSException {
        MessageConsumer consumer = join(anonymous(), true, null);
        assertThrows(JMSException.class, () -> session.unsubscribe(name));
        send(topic, "a");
        expect(consumer, "a");
    }

    @Test
    void unsubscribeWithoutAClientIdRefusesAnUnknownName() {
        assertThrows(InvalidDestinationException.class, () -> session.unsubscribe(name));
    }

    @Test
    void aDurableOneCannotTakeTheNameOfAnUnsharedOneInUse() throws JMSException {
        Session member = identified().createSession();
        member.createDurableConsumer(topic, name);
        assertThrows(JMSException.class, () -> join(member, true, null));
    }
}
