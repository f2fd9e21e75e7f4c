import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;

import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.extension.ExtendWith;

/** Gives each test a started connection, a session, and a queue and a topic that no other test uses. */
@ExtendWith(ArtemisDepartures.class)
abstract class Fixture {
    /** For what must happen; only a failing test waits this long. */
    static final long PATIENCE_MILLIS = 15_000;
    /** For what must not happen. After it the client also drains the link, so the broker has had its say. */
    static final long QUIET_MILLIS = 100;
    static final String AMQP = System.getProperty("broker.amqp");
    static final String NO_PREFETCH = "jms.prefetchPolicy.all=0";

    final String name = "test." + UUID.randomUUID();
    Connection connection;
    Session session;
    Queue queue;
    Topic topic;
    private final Deque<AutoCloseable> opened = new ArrayDeque<>();

    @BeforeEach
    final void open() throws JMSException {
        connection = connect();
        session = connection.createSession();
        queue = session.createQueue(name + "-queue");
        topic = session.createTopic(name + "-topic");
    }

    @AfterEach
    final void close() throws Exception {
        while (!opened.isEmpty()) {
            opened.pop().close();
        }
    }

    final <T extends AutoCloseable> T closedAfterwards(T resource) {
        opened.push(resource);
        return resource;
    }

    static JmsConnectionFactory factory(String address, String... options) {
        var all = new ArrayList<>(List.of(options));
        // By default the client waits for ever for an answer.
        all.add("jms.requestTimeout=" + PATIENCE_MILLIS);
        all.add("jms.sendTimeout=" + PATIENCE_MILLIS);
        all.add("amqp.drainTimeout=" + PATIENCE_MILLIS);
        return new JmsConnectionFactory("guest", "guest", address + "?" + String.join("&", all));
    }

    final Connection unstarted() throws JMSException {
        return closedAfterwards(factory(AMQP).createConnection());
    }

    final Connection connect(String... options) throws JMSException {
        return connect(factory(AMQP, options));
    }

    final Connection connect(JmsConnectionFactory factory) throws JMSException {
        Connection started = closedAfterwards(factory.createConnection());
        started.start();
        return started;
    }

    final Connection connectAs(String clientId) throws JMSException {
        return connect("jms.clientID=" + clientId);
    }

    final void send(Destination destination, String... texts) throws JMSException {
        send(session, destination, texts);
    }

    static void send(Session from, Destination destination, String... texts) throws JMSException {
        try (MessageProducer producer = from.createProducer(destination)) {
            for (String text : texts) {
                producer.send(from.createTextMessage(text));
            }
        }
    }

    final void send(Destination destination, Message message) throws JMSException {
        try (MessageProducer producer = session.createProducer(destination)) {
            producer.send(message);
        }
    }

    final Message textWith(String text, String property, Object value) throws JMSException {
        Message message = session.createTextMessage(text);
        message.setObjectProperty(property, value);
        return message;
    }

    /** The message as it comes out of the test's queue. */
    final Message roundTrip(Message message) throws JMSException {
        send(queue, message);
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            return next(consumer);
        }
    }

    static Message next(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(PATIENCE_MILLIS);
        assertNotNull(message, "no message came");
        return message;
    }

    static String text(Message message) throws JMSException {
        return message.getBody(String.class);
    }

    /** These come next, in this order. Returns the last. */
    static Message expect(MessageConsumer consumer, String... texts) throws JMSException {
        Message last = null;
        for (String text : texts) {
            last = next(consumer);
            assertEquals(text, text(last));
        }
        return last;
    }

    static void expectOnly(MessageConsumer consumer, String... texts) throws JMSException {
        expect(consumer, texts);
        expectNothing(consumer);
    }

    static void expectNothing(MessageConsumer consumer) throws JMSException {
        Message message = consumer.receive(QUIET_MILLIS);
        assertNull(message == null ? null : "a message: " + text(message));
    }

    /** Takes all that the test's queue holds, which must be these. */
    final void expectQueued(String... texts) throws JMSException {
        try (MessageConsumer consumer = session.createConsumer(queue)) {
            expectOnly(consumer, texts);
        }
    }

    static void assertDelivery(int count, Message message) throws JMSException {
        assertEquals(count, message.getIntProperty("JMSXDeliveryCount"), "JMSXDeliveryCount");
        assertEquals(count > 1, message.getJMSRedelivered(), "JMSRedelivered");
    }

    static String[] numbers(int count) {
        return IntStream.range(0, count).mapToObj(Integer::toString).toArray(String[]::new);
    }
}
