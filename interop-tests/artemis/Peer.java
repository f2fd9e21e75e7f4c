import java.io.File;
import java.util.Set;
import org.apache.activemq.artemis.api.core.QueueConfiguration;
import org.apache.activemq.artemis.api.core.RoutingType;
import org.apache.activemq.artemis.api.core.SimpleString;
import org.apache.activemq.artemis.core.config.impl.ConfigurationImpl;
import org.apache.activemq.artemis.core.security.CheckType;
import org.apache.activemq.artemis.core.security.Role;
import org.apache.activemq.artemis.core.server.JournalType;
import org.apache.activemq.artemis.core.server.embedded.EmbeddedActiveMQ;
import org.apache.activemq.artemis.core.settings.impl.AddressSettings;
import org.apache.activemq.artemis.spi.core.security.ActiveMQSecurityManager;

/** {@code Peer DIR PORT}: an embedded Artemis with AMQP 1.0 on PORT and STOMP on PORT+1, on loopback only. */
public final class Peer {
    /** Admits only guest/guest, who may do anything. */
    private static final class Guest implements ActiveMQSecurityManager {
        @Override
        public boolean validateUser(String user, String password) {
            return "guest".equals(user) && "guest".equals(password);
        }

        @Override
        public boolean validateUserAndRole(String user, String password, Set<Role> roles, CheckType check) {
            return validateUser(user, password);
        }
    }

    public static void main(String[] arguments) throws Exception {
        int port = Integer.parseInt(arguments[1]);
        var config = new ConfigurationImpl();
        config.setBrokerInstance(new File(arguments[0]));
        config.setName("peer").setJMXManagementEnabled(false);
        boolean strict = System.getenv("ARTEMIS_STRICT") != null;
        config.setSecurityEnabled(strict);
        config.setJournalType(JournalType.NIO).setJournalDatasync(true);
        config.setJournalSyncTransactional(true).setJournalSyncNonTransactional(true);
        // By default it blocks producers once the disk is 90% full, whoever filled it.
        config.setMaxDiskUsage(-1);
        // The default window, stated because exactly-once needs it to cover a bridge's prefetch.
        config.setIDCacheSize(20_000).setPersistIDCache(true);
        config.addAcceptorConfiguration("amqp", "tcp://127.0.0.1:" + port + "?protocols=AMQP");
        config.addAcceptorConfiguration("stomp", "tcp://127.0.0.1:" + (port + 1)
            + "?protocols=STOMP;anycastPrefix=/queue/;multicastPrefix=/topic/");

        // As in a broker made by `artemis create`.
        config.addAddressSetting("#", new AddressSettings()
            .setDeadLetterAddress(SimpleString.of("DLQ"))
            .setExpiryAddress(SimpleString.of("ExpiryQueue"))
            .setAutoDeleteQueues(false)
            .setAutoDeleteAddresses(false)
            .setAutoCreateQueues(!strict)
            .setAutoCreateAddresses(!strict));
        // If every name were made on demand, a send would bring a deleted temporary destination back.
        config.addAddressSetting("test.#", new AddressSettings()
            .setAutoCreateQueues(true)
            .setAutoCreateAddresses(true));
        for (String name : new String[] {"DLQ", "ExpiryQueue"}) {
            config.addQueueConfiguration(QueueConfiguration.of(name).setRoutingType(RoutingType.ANYCAST));
        }

        var broker = new EmbeddedActiveMQ().setConfiguration(config).setSecurityManager(new Guest()).start();
        if (!broker.getActiveMQServer().isActive()) {
            System.exit(1);
        }
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            try {
                broker.stop();
            } catch (Exception problem) {
                problem.printStackTrace();
            }
        }));
        Thread.currentThread().join();
    }
}
