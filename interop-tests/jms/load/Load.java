import jakarta.jms.BytesMessage;
import jakarta.jms.CompletionListener;
import jakarta.jms.Connection;
import jakarta.jms.DeliveryMode;
import jakarta.jms.JMSException;
import jakarta.jms.Message;
import jakarta.jms.MessageProducer;
import jakarta.jms.Queue;
import jakarta.jms.Session;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import org.apache.qpid.jms.JmsConnectionFactory;

/**
 * The client of ../../yardstick/jms: one producer and one consumer, with a connection each, on one queue.
 *
 * <p>Each line of input, {@code PORT CASE MILLISECONDS}, is a round. Its answer is {@code MESSAGES SECONDS}. One
 * process serves every round, so that both brokers meet a client that is equally warm.
 */
public final class Load implements CompletionListener {
    private static final int BODY_BYTES = 1024;
    private static final int MAX_UNCONFIRMED = 1000;
    /** Keeps the queue short, so that no broker is measured while it pages. */
    private static final int MAX_UNRECEIVED = 5000;
    private static final int MAX_MESSAGES = 5_000_000;
    private static final int PATIENCE_SECONDS = 30;

    private final Semaphore confirmWindow = new Semaphore(MAX_UNCONFIRMED);
    private final Semaphore receiveWindow = new Semaphore(MAX_UNRECEIVED);
    private long received;

    public static void main(String[] arguments) throws Exception {
        // Any thread's failure ends the run, which the client's own threads would otherwise outlive.
        Thread.setDefaultUncaughtExceptionHandler((thread, problem) -> fail(problem));
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ");
            System.out.println(new Load().round(Integer.parseInt(words[0]), words[1], Long.parseLong(words[2])));
        }
    }

    private static void fail(Throwable problem) {
        problem.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    private String round(int port, String name, long millis) throws JMSException, InterruptedException {
        String address = "amqp://127.0.0.1:" + port + "?jms.sendTimeout=" + PATIENCE_SECONDS * 1000
            + "&jms.requestTimeout=" + PATIENCE_SECONDS * 1000;
        var factory = new JmsConnectionFactory("guest", "guest", address);
        factory.setExceptionListener(Load::fail);
        try (Connection producing = factory.createConnection(); Connection consuming = factory.createConnection()) {
            Session session = producing.createSession();
            Queue queue = session.createQueue(name);
            consuming.createSession().createConsumer(queue).setMessageListener(this::check);
            consuming.start();
            MessageProducer producer = session.createProducer(queue);
            producer.setDeliveryMode(name.equals("transient") ? DeliveryMode.NON_PERSISTENT : DeliveryMode.PERSISTENT);
            return produce(session, producer, name.equals("durable-sync"), millis);
        }
    }

    private String produce(Session session, MessageProducer producer, boolean synchronous, long millis)
        throws JMSException, InterruptedException {
        byte[] noise = new byte[BODY_BYTES - Long.BYTES];
        new Random(0).nextBytes(noise);
        long start = System.nanoTime();
        long sent = 0;
        for (; sent < MAX_MESSAGES && System.nanoTime() - start < millis * 1_000_000; sent++) {
            BytesMessage message = session.createBytesMessage();
            message.writeLong(sent);
            message.writeBytes(noise);
            take(receiveWindow, 1, "received");
            if (synchronous) {
                producer.send(message);
            } else {
                take(confirmWindow, 1, "confirmed");
                producer.send(message, this);
            }
        }
        take(confirmWindow, MAX_UNCONFIRMED, "confirmed");
        take(receiveWindow, MAX_UNRECEIVED, "received");
        return sent + " " + (System.nanoTime() - start) / 1e9;
    }

    private static void take(Semaphore window, int count, String awaited) throws InterruptedException {
        if (!window.tryAcquire(count, PATIENCE_SECONDS, TimeUnit.SECONDS)) {
            fail(new IllegalStateException("messages were not " + awaited + " within " + PATIENCE_SECONDS + " s"));
        }
    }

    private void check(Message message) {
        try {
            BytesMessage body = (BytesMessage) message;
            long number = body.readLong();
            if (number != received || body.getBodyLength() != BODY_BYTES) {
                throw new IllegalStateException(
                    "message %d was due, but %d came, of %d bytes".formatted(received, number, body.getBodyLength()));
            }
            received++;
            receiveWindow.release();
        } catch (JMSException | RuntimeException problem) {
            fail(problem);
        }
    }

    @Override
    public void onCompletion(Message message) {
        confirmWindow.release();
    }

    @Override
    public void onException(Message message, Exception problem) {
        fail(problem);
    }
}
