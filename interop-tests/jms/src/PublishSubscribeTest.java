import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import jakarta.jms.JMSException;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Session;
import jakarta.jms.TemporaryTopic;
import jakarta.jms.TopicConnection;
import jakarta.jms.TopicRequestor;
import jakarta.jms.TopicSession;
import org.junit.jupiter.api.Test;

/** Jakarta Messaging 3.1, section 4.2 and 8.3.1: topics, and subscriptions that are neither shared nor durable. */
final class PublishSubscribeTest extends Fixture {
    @Test
    void everySubscriberGetsEveryMessageInOrder() throws JMSException {
        MessageConsumer near = session.createConsumer(topic);
        MessageConsumer far = connect().createSession().createConsumer(topic);
        send(topic, "a", "b");
        expectOnly(near, "a", "b");
        expectOnly(far, "a", "b");
    }

    @Test
    void aSubscriberGetsOnlyWhatIsPublishedWhileItExists() throws JMSException {
        send(topic, "before any");
        MessageConsumer first = session.createConsumer(topic);
        send(topic, "for the first");
        first.close();
        send(topic, "between");
        MessageConsumer second = session.createConsumer(topic);
        send(topic, "for the second");
        expectOnly(second, "for the second");
    }

    @Test
    void aSubscriberGetsNothingFromAnotherTopic() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(topic);
        send(session.createTopic(topic.getTopicName() + ".more"), "other");
        send(topic, "own");
        expectOnly(subscriber, "own");
    }

    @Test
    void aMessageNamesItsTopic() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(topic);
        send(topic, "a");
        assertEquals(topic, next(subscriber).getJMSDestination());
    }

    @Test
    void noLocalLeavesOutEverySessionOfItsOwnConnection() throws JMSException {
        MessageConsumer noLocal = session.createConsumer(topic, null, true);
        MessageConsumer ordinary = session.createConsumer(topic);
        send(topic, "own session");
        send(connection.createSession(), topic, "own connection");
        send(connect().createSession(), topic, "another's");
        expectOnly(noLocal, "another's");
        expectOnly(ordinary, "own session", "own connection", "another's");
    }

    @Test
    void noLocalAndASelectorBothApply() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(topic, "wanted = TRUE OR spare = TRUE", true);
        Session other = connect().createSession();
        send(topic, textWith("local", "wanted", true));
        send(other, topic, "unwanted");
        other.createProducer(topic).send(textWith("wanted", "wanted", true));
        expectOnly(subscriber, "wanted");
    }

    @Test
    void everySubscriberOfATemporaryTopicHearsAnyConnection() throws JMSException {
        TemporaryTopic temporary = session.createTemporaryTopic();
        MessageConsumer first = session.createConsumer(temporary);
        MessageConsumer second = connection.createSession().createConsumer(temporary);
        send(connect().createSession(), temporary, "event");
        expectOnly(first, "event");
        expectOnly(second, "event");
    }

    @Test
    void aTemporaryTopicKeepsNothingForLaterSubscribers() throws JMSException {
        TemporaryTopic temporary = session.createTemporaryTopic();
        send(temporary, "before");
        MessageConsumer subscriber = session.createConsumer(temporary);
        send(temporary, "after");
        expectOnly(subscriber, "after");
    }

    @Test
    void temporaryTopicsAreSeparate() throws JMSException {
        TemporaryTopic own = session.createTemporaryTopic();
        MessageConsumer subscriber = session.createConsumer(own);
        send(session.createTemporaryTopic(), "other");
        send(own, "own");
        expectOnly(subscriber, "own");
    }

    @Test
    void aTemporaryTopicCanBeDeletedOnlyOnceItHasNoSubscriber() throws JMSException {
        TemporaryTopic temporary = session.createTemporaryTopic();
        MessageConsumer subscriber = session.createConsumer(temporary);
        assertThrows(JMSException.class, temporary::delete);
        subscriber.close();
        temporary.delete();
        assertThrows(JMSException.class, () -> session.createConsumer(temporary));
    }

    @Test
    void aTopicRequestorGetsItsReply() throws JMSException {
        Responder.serve(connect(), topic);
        TopicConnection classic = closedAfterwards(factory(AMQP).createTopicConnection());
        classic.start();
        TopicSession asking = classic.createTopicSession(false, Session.AUTO_ACKNOWLEDGE);
        var requestor = new TopicRequestor(asking, topic);
        assertEquals("re: a", text(requestor.request(asking.createTextMessage("a"))));
        requestor.close();
    }
}
