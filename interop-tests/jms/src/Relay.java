import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;

/** Carries one connection to the broker, so that a test can cut it with no farewell to either end. */
final class Relay implements AutoCloseable {
    private final ServerSocket listener = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));
    private final Socket broker;

    Relay() throws IOException {
        URI target = URI.create(Fixture.AMQP);
        broker = new Socket(target.getHost(), target.getPort());
        new Thread(this::serve).start();
    }

    String address() {
        return "amqp://127.0.0.1:" + listener.getLocalPort();
    }

    private void serve() {
        try (Socket client = listener.accept()) {
            new Thread(() -> copy(client, broker)).start();
            copy(broker, client);
        } catch (IOException closed) {
            // No client came before the cut.
        }
    }

    private static void copy(Socket from, Socket to) {
        try {
            to.setTcpNoDelay(true);
            from.getInputStream().transferTo(to.getOutputStream());
        } catch (IOException closed) {
            // That is the cut.
        }
    }

    @Override
    public void close() throws IOException {
        listener.close();
        broker.close();
    }
}
