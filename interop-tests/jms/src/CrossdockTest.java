import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import jakarta.jms.Connection;
import jakarta.jms.InvalidDestinationException;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageConsumer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import jakarta.jms.Topic;
import java.io.FileInputStream;
import java.io.InputStream;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import java.util.List;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;
import org.apache.qpid.jms.JmsConnectionFactory;
import org.apache.qpid.jms.message.JmsMessageSupport;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What JMS leaves to the provider: Crossdock's addresses, transports and settings. It needs ../crossdock.toml. */
@Tag("crossdock")
final class CrossdockTest extends Fixture {
    private static final String LARGE = "0123456789".repeat(30_000);

    @ParameterizedTest
    @ValueSource(strings = {"/queue/", "/amq/queue/", "/queues/"})
    void aPrefixedAddressIsTheQueueOfThatName(String prefix) throws JMSException {
        Queue prefixed = session.createQueue(prefix + queue.getQueueName());
        send(queue, "plain");
        send(prefixed, "prefixed");
        try (MessageConsumer consumer = session.createConsumer(prefixed)) {
            expectOnly(consumer, "plain", "prefixed");
        }
    }

    @Test
    void aQueueAddressMakesItsQueue() throws JMSException {
        send(session.createQueue("/queue/" + queue.getQueueName()), "a");
        expectQueued("a");
    }

    @ParameterizedTest
    @ValueSource(strings = {"/amq/queue/", "/queues/", "/exchange/", "/exchanges/"})
    void anAddressOfSomethingThatMustExistIsRefusedIfItDoesNot(String prefix) throws JMSException {
        Queue missing = session.createQueue(prefix + name);
        assertThrows(InvalidDestinationException.class, () -> session.createProducer(missing));
        assertThrows(InvalidDestinationException.class, () -> session.createConsumer(missing));
    }

    @Test
    void aRabbitMqAddressIsPercentDecoded() throws JMSException {
        send(session.createQueue(name + " a/b"), "a");
        expect(session.createConsumer(session.createQueue("/queues/" + name + "%20a%2Fb")), "a");
    }

    @ParameterizedTest
    @ValueSource(strings = {"/topic/", "/exchange/amq.topic/", "/exchanges/amq.topic/"})
    void aPrefixedAddressIsTheTopicOfThatName(String prefix) throws JMSException {
        Topic prefixed = session.createTopic(prefix + topic.getTopicName());
        List<MessageConsumer> subscribers = List.of(session.createConsumer(topic), session.createConsumer(prefixed));
        send(topic, "plain");
        send(prefixed, "prefixed");
        for (MessageConsumer subscriber : subscribers) {
            expectOnly(subscriber, "plain", "prefixed");
        }
    }

    @ParameterizedTest
    @ValueSource(strings = {"/exchange/", "/exchanges/"})
    void anExchangeRoutesByTheKeyInTheAddress(String prefix) throws JMSException {
        Topic red = session.createTopic(prefix + "amq.direct/" + name + "-red");
        Topic blue = session.createTopic(prefix + "amq.direct/" + name + "-blue");
        MessageConsumer reds = session.createConsumer(red);
        MessageConsumer blues = session.createConsumer(blue);
        send(red, "red");
        session.createProducer(null).send(blue, session.createTextMessage("blue"));
        expectOnly(reds, "red");
        expectOnly(blues, "blue");
    }

    @Test
    void aTopicSubscriptionTakesWildcards() throws JMSException {
        MessageConsumer subscriber = session.createConsumer(session.createTopic(name + ".*"));
        send(session.createTopic(name + ".eu.north"), "two words");
        send(session.createTopic(name + ".eu"), "one word");
        expectOnly(subscriber, "one word");
    }

    private void expectToCarryMessages(Connection through) throws JMSException {
        Session carried = through.createSession();
        send(carried, queue, "small", LARGE);
        MessageConsumer consumer = carried.createConsumer(queue);
        expect(consumer, "small");
        assertTrue(LARGE.equals(text(next(consumer))), "the text has changed");
    }

    @Test
    void webSocketCarriesMessages() throws JMSException {
        expectToCarryMessages(connect(factory(System.getProperty("broker.amqpws"))));
    }

    @Test
    void tlsCarriesMessagesWithTheBrokerVerified() throws Exception {
        KeyStore trusted = KeyStore.getInstance(KeyStore.getDefaultType());
        trusted.load(null, null);
        try (InputStream pem = new FileInputStream(System.getProperty("broker.certificate"))) {
            trusted.setCertificateEntry("broker", CertificateFactory.getInstance("X.509").generateCertificate(pem));
        }
        TrustManagerFactory trust = TrustManagerFactory.getInstance(TrustManagerFactory.getDefaultAlgorithm());
        trust.init(trusted);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);
        JmsConnectionFactory factory = factory(System.getProperty("broker.amqps"));
        factory.setSslContext(context);
        expectToCarryMessages(connect(factory));
    }

    @Test
    void theSmallestFramesCarryMessages() throws JMSException {
        expectToCarryMessages(connect("amqp.maxFrameSize=512"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"staging", "vhost:staging"})
    void aVirtualHostHasItsOwnQueues(String host) throws JMSException {
        Session staging = connect("amqp.vhost=" + host).createSession();
        send(staging, queue, "staged");
        send(queue, "default");
        expectOnly(staging.createConsumer(queue), "staged");
        expectQueued("default");
    }

    @Test
    void anUnknownVirtualHostIsRefused() {
        assertThrows(JMSException.class, () -> connect("amqp.vhost=vhost:" + name));
    }

    @Test
    void presettledSendsArriveInOrder() throws JMSException {
        send(connect("jms.presettlePolicy.presettleProducers=true").createSession(), queue, numbers(2500));
        expectQueued(numbers(2500));
    }

    @Test
    void presettledSendsTakePartInATransaction() throws JMSException {
        Session transacted = connect("jms.presettlePolicy.presettleAll=true").createSession(Session.SESSION_TRANSACTED);
        send(transacted, queue, "discarded");
        transacted.rollback();
        send(transacted, queue, "kept");
        transacted.commit();
        expectQueued("kept");
    }

    @Test
    void aPresettledDeliveryIsConsumedWithoutAnAcknowledgement() throws JMSException {
        send(queue, "a");
        try (Connection presettled = connect("jms.presettlePolicy.presettleConsumers=true")) {
            expect(presettled.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue), "a");
        }
        expectQueued();
    }

    @Test
    void heartbeatsKeepAnIdleConnectionOpen() throws JMSException {
        Connection idle = connect("amqp.idleTimeout=4500");
        assertNull(idle.createSession().createConsumer(topic).receive(12_000));
        expectToCarryMessages(idle);
    }

    /** Every limited queue has the same dead-letter queue. */
    private MessageConsumer deadLetters() throws JMSException {
        return session.createConsumer(session.createQueue("dead"), "test = '" + name + "'");
    }

    @Test
    void aMessageIsDeadLetteredAfterItsLastAttempt() throws JMSException {
        queue = session.createQueue("limited." + name);
        send(queue, textWith("poison", "test", name));
        Session transacted = connection.createSession(Session.SESSION_TRANSACTED);
        MessageConsumer consumer = transacted.createConsumer(queue);
        for (int count = 1; count <= 3; count++) {
            assertDelivery(count, next(consumer));
            transacted.rollback();
        }
        expectOnly(deadLetters(), "poison");
        expectNothing(consumer);
    }

    @Test
    void aRejectedMessageIsDeadLetteredAtOnce() throws JMSException {
        queue = session.createQueue("limited." + name);
        send(queue, textWith("poison", "test", name));
        MessageConsumer consumer = connection.createSession(Session.CLIENT_ACKNOWLEDGE).createConsumer(queue);
        Message message = next(consumer);
        message.setIntProperty(JmsMessageSupport.JMS_AMQP_ACK_TYPE, JmsMessageSupport.REJECTED);
        message.acknowledge();
        expectOnly(deadLetters(), "poison");
        expectNothing(consumer);
    }

    @Test
    void prefetchingCostsAMessageNoAttempts() throws JMSException {
        queue = session.createQueue("limited." + name);
        send(queue, numbers(6));
        for (String text : numbers(6)) {
            try (Connection brief = connect()) {
                assertDelivery(1, expect(brief.createSession().createConsumer(queue), text));
            }
        }
    }
}
