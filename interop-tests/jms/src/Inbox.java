import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Hands what a listener hears to the test's own thread. */
final class Inbox<T> {
    private final BlockingQueue<T> items = new LinkedBlockingQueue<>();

    void add(T item) {
        items.add(item);
    }

    T next() throws InterruptedException {
        T item = items.poll(Fixture.PATIENCE_MILLIS, TimeUnit.MILLISECONDS);
        assertNotNull(item, "the listener heard nothing");
        return item;
    }

    void expectNothing() throws InterruptedException {
        assertNull(items.poll(Fixture.QUIET_MILLIS, TimeUnit.MILLISECONDS));
    }
}
