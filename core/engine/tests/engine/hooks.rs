use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use crossdock_engine::access::{Principal, Standing};
use crossdock_engine::{Authenticator, Caller, Engine, Interceptor, Peer, Verdict};

use crate::fixture::*;

struct Slow(Arc<AtomicBool>);

impl Authenticator for Slow {
    fn authenticate(&self, _: &Engine, _: Credentials, _: &Peer) -> Verdict {
        let is_done = self.0.clone();
        Box::pin(std::future::poll_fn(move |_| match is_done.load(Ordering::Relaxed) {
            true => Poll::Ready(Ok(Principal {
                name: "ana".into(),
                roles: vec![],
                standing: Standing::Embedded,
                expires_at: None,
            })),
            false => Poll::Pending,
        }))
    }
}

#[test]
fn what_is_pipelined_behind_a_slow_login_waits_for_it() {
    let is_done = Arc::new(AtomicBool::new(false));
    let authenticator = Arc::new(Slow(is_done.clone()));
    let broker = Fixture::with_options(move |options| options.authenticator = authenticator.clone());
    let mut client = broker.connect(Peer::default());
    let attach = Command::Attach {
        virtual_host: "/".into(),
        if_unknown: IfUnknown::Refuse,
        client_id: None,
        client_properties: <_>::default(),
    };
    client.pipeline(SessionId::CONNECTION, [Command::LogIn(Box::new(Credentials::Anonymous)), attach]);
    client.pipeline(SESSION, [Command::Open(OnFailure::Halt)]);
    assert!(client.replies().is_empty() && !client.connection.wants_requests());

    is_done.store(true, Ordering::Relaxed);
    assert!(matches!(client.replies()[..], [Reply::Done, Reply::Done, Reply::Done]));
}

#[derive(Default)]
struct Customs(Mutex<Vec<String>>);

impl Interceptor for Customs {
    fn on_send(&self, caller: &Caller, message: &mut Message) -> Result<(), String> {
        self.0.lock().unwrap().push(format!("send {}", message.annotations().routing_key));
        message.annotations_mut().extras_mut().added_headers.set("by", caller.user.as_str());
        if message.body().is_empty() { Err("nothing to declare".into()) } else { Ok(()) }
    }

    fn on_consume(&self, _: &Caller, queue: &str) -> Result<(), String> {
        if queue == "q.secret" { Err("not for you".into()) } else { Ok(()) }
    }

    fn on_deliver(&self, _: &Caller, queue: &str, _: &Message) {
        self.0.lock().unwrap().push(format!("deliver {queue}"));
    }
}

#[test]
fn an_interceptor_sees_each_message_once_can_amend_or_refuse_it_and_no_wildcard_gets_past_it() {
    let customs = Arc::new(Customs::default());
    let interceptor = customs.clone();
    let broker = Fixture::with_options(move |options| options.interceptors.push(interceptor.clone()));
    let mut client = broker.client();
    client.declare("q.open", "x-max-length=1 x-overflow=reject-publish");
    client.declare("q.secret", "");
    assert_eq!(client.failure(send(persistent("q.open", ""))).cause(), "nothing to declare");
    client.pipeline(SESSION, ["q.open", "q.open", "q.secret"].map(|queue| send(persistent(queue, "goods"))));

    let fetch = Command::Fetch { queue: "q.secret".into(), auto_accept: true };
    assert_eq!(client.failure(fetch).kind(), ErrorKind::AccessRefused);
    client.consume(Consume {
        arguments: arguments("x-wildcard=true x-selector=by='guest'"),
        ..consume(1, "q.*", Credit::Unlimited)
    });
    assert_eq!(texts(&client.received()), ["goods"]);
    assert_eq!(
        *customs.0.lock().unwrap(),
        ["send q.open", "send q.open", "send q.open", "send q.secret", "deliver q.open"]
    );
}
