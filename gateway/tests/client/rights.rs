//! Every operation of the client, by a user who lacks the right.

use crossdock_client::{Binding, Client, ErrorKind, Exchange, Mode, Queue, Result, Session};
use futures_util::FutureExt;

use crate::fixture::{Fixture, Transport, failure, next, ready, send, texts};

over_every_transport! { every_operation_is_refused_without_its_right }

mod revoking {
    use super::a_user_who_is_taken_out_of_the_file_is_cut_off;

    over_the_network! { a_user_who_is_taken_out_of_the_file_is_cut_off }
}

const ADMIN: &str = "
[[users]]
name = 'admin'
password = 'secret'
roles = ['admin']
";
const ANA: &str = "
[[users]]
name = 'ana'
password = 'secret'
roles = ['app']
";
const RULES: &str = "
[[security]]
match = '#'
create = ['admin']
read = ['admin']
write = ['admin']
[[security]]
match = 'app.#'
create = ['admin', 'app']
read = ['admin', 'app']
write = ['admin', 'app']
";

async fn log_in(broker: &Fixture, user: &str) -> Client {
    broker.builder().credentials(user, "secret").connect().await.unwrap()
}

async fn send_one(session: &Session, destination: &str) -> Result<()> {
    session.send(destination, "forged").await?.await
}

async fn every_operation_is_refused_without_its_right(transport: Transport) {
    let broker = transport.start_with(&[ADMIN, ANA, RULES].concat()).await;
    let admin = log_in(&broker, "admin").await.session(Mode::Auto).await.unwrap();
    send(&admin, "secret", &["kept"]).await;
    admin.declare_exchange(Exchange::new("secrets", "fanout")).await.unwrap();
    admin.bind(Binding::to_queue("secrets", "", "secret")).await.unwrap();
    let client = log_in(&broker, "ana").await;
    let ana = client.session(Mode::Auto).await.unwrap();
    send(&ana, "app.own", &["own"]).await;
    ana.declare_exchange(Exchange::new("app.x", "fanout")).await.unwrap();

    macro_rules! refused {
        ($($operation:expr;)*) => {
            for (name, operation) in [$((stringify!($operation), async { $operation.await.map(drop) }.boxed_local())),*] {
                assert_eq!(operation.await.err().map(|error| error.kind()), Some(ErrorKind::AccessRefused), "{name}");
            }
        };
    }
    refused! {
        send_one(&ana, "secret");
        send_one(&ana, "new");
        send_one(&ana, "/amq/queue/secret");
        send_one(&ana, "/reply-queue/secret");
        send_one(&ana, "/exchange//secret");
        send_one(&ana, "/exchange/secrets");
        send_one(&ana, "/topic/secret");
        send_one(&ana, "/queue/app.own,/queue/secret");
        ana.consumer("secret");
        ana.consumer("new");
        ana.consumer("app.own,secret");
        ana.consumer("/topic/secret");
        ana.consumer("/topic/#");
        ana.consumer("/topic/secret").shared_durable("s");
        ana.consumer("/exchange/secrets");
        ana.consumer("/topic/app.t").queue_argument("x-dead-letter-queue", "secret");
        ana.browser("secret");
        ana.queue_status("secret");
        ana.purge_queue("secret");
        ana.delete_queue("secret");
        ana.declare_queue(Queue::new("new"));
        ana.declare_queue(Queue::new("app.q").argument("x-expiry-queue", "secret"));
        ana.declare_exchange(Exchange::new("new", "fanout"));
        ana.declare_exchange(Exchange::new("app.y", "fanout").argument("alternate-exchange", "secrets"));
        ana.delete_exchange("secrets");
        ana.bind(Binding::to_queue("secrets", "", "app.own"));
        ana.bind(Binding::to_queue("app.x", "", "secret"));
        ana.bind(Binding::to_exchange("app.x", "", "secrets"));
        ana.unbind(Binding::to_queue("secrets", "", "secret"));
    }
    let transacted = client.session(Mode::Transacted).await.unwrap();
    transacted.send("secret", "forged").await.unwrap();
    assert!(transacted.commit().await.is_err());

    assert_eq!(texts(&mut ana.consumer("/queue/#").await.unwrap(), 1).await, ["own"]);
    assert_eq!(ready(&admin, "secret").await, 1);
    assert_eq!(failure(admin.queue_status("new").await).0, ErrorKind::NotFound);
}

async fn a_user_who_is_taken_out_of_the_file_is_cut_off(transport: Transport) {
    let mut broker = transport.start_with(&[ADMIN, ANA].concat()).await;
    let admin = log_in(&broker, "admin").await.session(Mode::Auto).await.unwrap();
    send(&admin, "jobs", &["held"]).await;
    let ana = log_in(&broker, "ana").await.session(Mode::Client).await.unwrap();
    let mut consumer = ana.consumer("jobs").await.unwrap();
    let _held = next(&mut consumer).await;

    let file = broker.process().folder().join("crossdock.toml");
    std::fs::write(&file, std::fs::read_to_string(&file).unwrap().replace(ANA, "")).unwrap();
    broker.process().hang_up();

    assert_eq!(failure(consumer.receive().await).0, ErrorKind::LoginRefused);
    assert_eq!(texts(&mut admin.consumer("jobs").await.unwrap(), 1).await, ["held"]);
}
