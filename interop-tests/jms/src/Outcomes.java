import jakarta.jms.CompletionListener;
import jakarta.jms.Message;

/** How asynchronous sends ended, in order: the message of one that succeeded, or the exception of one that failed. */
final class Outcomes implements CompletionListener {
    private final Inbox<Object> inbox = new Inbox<>();

    @Override
    public void onCompletion(Message message) {
        inbox.add(message);
    }

    @Override
    public void onException(Message message, Exception problem) {
        inbox.add(problem);
    }

    Object next() throws InterruptedException {
        return inbox.next();
    }
}
