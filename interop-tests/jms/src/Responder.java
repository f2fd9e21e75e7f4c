import jakarta.jms.Connection;
import jakarta.jms.Destination;
import jakarta.jms.JMSException;
import jakarta.jms.MessageProducer;
import jakarta.jms.Session;

/** A server that answers the text X with "re: X". */
final class Responder {
    private Responder() {}

    static void serve(Connection connection, Destination requests) throws JMSException {
        Session session = connection.createSession();
        MessageProducer replies = session.createProducer(null);
        session.createConsumer(requests).setMessageListener(request -> {
            try {
                replies.send(request.getJMSReplyTo(), session.createTextMessage("re: " + Fixture.text(request)));
            } catch (JMSException problem) {
                throw new AssertionError("the reply failed", problem);
            }
        });
    }
}
