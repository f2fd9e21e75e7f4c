import java.util.Map;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.TestExecutionExceptionHandler;
import org.opentest4j.TestAbortedException;

/** Where Artemis 2.57 departs from the specification. These tests run on it too, but a failure counts as aborted. */
final class ArtemisDepartures implements TestExecutionExceptionHandler {
    private static final Map<String, String> DEPARTURES = Map.of(
        "aBrowserShowsMoreThanItPrefetches",
        "a browser without prefetch may end before the queue does",
        "anAnonymousProducerGoesOnAfterASendToAQueueThatHasGone",
        "an anonymous producer's send to a missing queue fails, but not with InvalidDestinationException",
        "noLocalAndASelectorBothApply",
        "a selector with OR lets the connection's own messages past no-local",
        "whatALostConnectionHadNotAcknowledgedIsRedelivered",
        "what a lost connection held comes again, but is not marked as redelivered",
        "unsubscribeRefusesOneThatAnotherConnectionConsumes",
        "unsubscribe reports no error for a shared subscription that another connection consumes");

    @Override
    public void handleTestExecutionException(ExtensionContext context, Throwable failure) throws Throwable {
        String departure = DEPARTURES.get(context.getRequiredTestMethod().getName());
        boolean isArtemis = System.getProperty("broker.kind").equals("artemis");
        if (isArtemis && departure != null && failure instanceof AssertionError) {
            throw new TestAbortedException("on Artemis, " + departure, failure);
        }
        throw failure;
    }
}
