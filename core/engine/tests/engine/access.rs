use std::sync::Arc;

use crossdock_engine::access::{
    Account, Origin, PasswordHash, Permission, Principal, Quotas, Rule, Settings, Standing,
};
use crossdock_engine::admin::HostSpec;
use crossdock_engine::{Authenticator, Engine, Peer, Verdict};

use crate::fixture::*;

/// Takes any name. A password is a token, `NAME SECONDS`, that runs out so long after the clock's start.
struct Trusting;

impl Authenticator for Trusting {
    fn authenticate(&self, _: &Engine, credentials: Credentials, _: &Peer) -> Verdict {
        let Credentials::Password { user, password } = credentials else { panic!("no login") };
        let who = match str::from_utf8(&password.0).unwrap().split_once(' ') {
            Some((name, seconds)) => {
                let expires_at = Some(Timestamp::from_millis(START) + secs(seconds.parse().unwrap()));
                Principal { expires_at, ..account(name) }
            }
            None => account(&user),
        };
        Box::pin(std::future::ready(Ok(who)))
    }
}

fn account(name: &str) -> Principal {
    Principal { name: name.into(), roles: Vec::new(), standing: Standing::Account, expires_at: None }
}

/// Each user has the role of its own name. A rule is `PATTERN CREATE READ WRITE`, and `admin` may do everything.
fn settings(rules: &[&str]) -> Settings {
    let user = |name: &str| {
        let (roles, virtual_hosts) = (vec![name.into()], vec!["/".into()]);
        Account { name: name.into(), password: None, roles, virtual_hosts, origin: Origin::File }
    };
    let rule = |text: &&str| {
        let words: Vec<_> = text.split(' ').collect();
        let roles = |index: usize| vec![words[index].into(), "admin".into()];
        Rule { pattern: words[0].into(), create: roles(1), read: roles(2), write: roles(3) }
    };
    let accounts = ["admin", "ana", "bo"].map(user).into();
    Settings { accounts, rules: rules.iter().map(rule).collect(), quotas: Quotas::default() }
}

fn broker_with(settings: Settings) -> Fixture {
    Fixture::with_options(move |options| {
        (options.access, options.authenticator) = (settings.clone(), Arc::new(Trusting))
    })
}

fn ruled(rules: &[&str]) -> Fixture {
    broker_with(settings(rules))
}

fn try_user(broker: &Fixture, user: &str, password: &str, host: &str) -> Result<Client, Error> {
    let credentials = Credentials::Password { user: user.into(), password: Secret(password.into()) };
    broker.log_in_with(broker.connect(Peer::default()), credentials, host, None, None)
}

fn user(broker: &Fixture, name: &str) -> Client {
    try_user(broker, name, "", "/").unwrap()
}

#[track_caller]
fn refuse(client: &mut Client, command: Command) {
    let shown = format!("{command:?}");
    assert!(matches!(client.call(command), Reply::Failed(it) if it.kind() == ErrorKind::AccessRefused), "{shown}");
}

fn eviction(client: &mut Client) -> Option<String> {
    client.notices();
    client.connection.take_eviction()
}

fn subscribe(queue: &str, is_durable: bool, topic: &str) -> Command {
    let spec = QueueSpec { generated_name: true, topic: Some(topic.into()), ..durable(queue, "") };
    let bindings = vec![*binding("amq.topic", Bound::Queue(queue.into()), topic, "")];
    Command::DeclareSubscription(Box::new(Subscription {
        queue: QueueSpec { auto_delete: !is_durable, ..spec },
        bindings,
    }))
}

fn fetch(queue: &str) -> Command {
    Command::Fetch { queue: queue.into(), auto_accept: true }
}

fn put_user(engine: &Engine, name: &str, host: &str, [configure, write, read]: [&str; 3]) {
    let password = Some(PasswordHash { algorithm: "argon2".into(), text: "hash".into() });
    engine.put_account(Account { name: name.into(), password, ..Account::default() }).unwrap();
    let (configure, write, read) = (configure.into(), write.into(), read.into());
    engine.put_permission(Permission { user: name.into(), host: host.into(), configure, write, read }).unwrap();
}

#[test]
fn the_most_specific_rule_decides_alone_and_with_none_the_answer_is_no() {
    let broker = ruled(&["app.# ana ana ana", "app.*.secret - - -"]);
    let mut ana = user(&broker, "ana");
    ana.declare("app.eu.orders", "");
    refuse(&mut ana, declare(durable("app.eu.secret", "")));
    refuse(&mut ana, declare(durable("other", "")));
}

#[test]
fn a_wildcard_subscription_needs_the_right_to_every_topic_that_it_fits() {
    let broker = ruled(&["news.# - ana -", "news.*.secret - - -"]);
    let mut ana = user(&broker, "ana");
    for topic in ["news.*", "news.eu.sport.#", "news.*.sport"] {
        ana.ok(subscribe("amq.shared..s", false, topic));
    }
    for topic in ["#", "*.eu", "news.#", "news.eu.*", "news.#.secret", "news.eu.secret"] {
        refuse(&mut ana, subscribe("amq.shared..s", false, topic));
    }
}

#[test]
fn a_subscriptions_queue_goes_by_its_topic_and_not_by_its_name() {
    let broker = ruled(&["# ana ana ana", "secret - - -", "news - ana -"]);
    let (mut admin, mut ana, theirs) = (user(&broker, "admin"), user(&broker, "ana"), "amq.durable.admin.s");
    admin.ok(subscribe(theirs, true, "secret"));
    admin.send(message("amq.topic", "secret", "kept", ""));

    refuse(&mut ana, fetch(theirs));
    refuse(&mut ana, send(transient(theirs, "forged")));
    refuse(&mut ana, subscribe(theirs, true, "open"));
    refuse(&mut ana, Command::DeleteQueue { name: theirs.into(), if_unused: false, if_empty: false });
    refuse(&mut ana, subscribe("amq.durable.ana.s", true, "news"));
    refuse(&mut ana, subscribe("secret", false, "news"));
    assert_eq!(admin.drain(theirs), ["kept"]);

    admin.ok(subscribe("amq.durable.ana.s", true, "news"));
    ana.ok(subscribe("amq.durable.ana.s", true, "news"));
}

#[test]
fn the_schedule_is_read_only_by_those_who_may_read_everything() {
    let broker = ruled(&["# ana ana ana", "secret - - -"]);
    let mut admin = user(&broker, "admin");
    admin.declare("secret", "");
    admin.send(directed("secret", "later", "x-delay=1000"));
    refuse(&mut user(&broker, "ana"), Command::PurgeQueue("amq.scheduled".into()));
    assert!(matches!(admin.call(Command::PurgeQueue("amq.scheduled".into())), Reply::Removed(1)));
}

#[test]
fn temporary_queues_are_for_anyone_whom_a_rule_names_unless_one_says_otherwise() {
    let temporary = |name, exclusive| declare(QueueSpec { generated_name: true, exclusive, ..durable(name, "") });
    let broker = ruled(&["rpc - - ana"]);
    let mut ana = user(&broker, "ana");
    ana.ok(temporary("amq.gen-1", true));
    ana.fill("amq.gen-1", "reply");
    assert_eq!(ana.drain("amq.gen-1"), ["reply"]);
    refuse(&mut ana, temporary("amq.gen-2", false));
    refuse(&mut user(&broker, "bo"), temporary("amq.gen-2", true));

    broker.engine.reconfigure_access(settings(&["rpc - - ana", "amq.temp - - -"]));
    refuse(&mut ana, temporary("amq.gen-2", true));
}

#[test]
fn either_a_rule_or_a_permission_may_grant() {
    let broker = ruled(&["ruled ana ana ana"]);
    let permission =
        Permission { configure: "^permitted$".into(), user: "ana".into(), host: "/".into(), ..<_>::default() };
    broker.engine.put_permission(permission).unwrap();
    let mut ana = user(&broker, "ana");
    ana.declare("ruled", "");
    ana.declare("permitted", "");
    refuse(&mut ana, send(transient("permitted", "no")));
    refuse(&mut ana, declare(durable("neither", "")));
}

#[test]
fn a_permission_for_the_default_exchange_sends_to_any_queue_but_binds_none() {
    let broker = ruled(&[]);
    put_user(&broker.engine, "cy", "/", ["", r"^amq\.default$", ".*"]);
    user(&broker, "ana").declare("jobs", "");
    let mut cy = user(&broker, "cy");
    cy.fill("jobs", "sent");
    refuse(&mut cy, Command::Bind(binding("amq.direct", Bound::Queue("jobs".into()), "", "")));
    assert_eq!(cy.drain("jobs"), ["sent"]);
}

#[test]
fn a_permission_reaches_the_schedule_only_if_it_covers_everything() {
    let broker = ruled(&[]);
    put_user(&broker.engine, "cy", "/", ["", "", r"^amq\."]);
    refuse(&mut user(&broker, "cy"), fetch("amq.scheduled"));
}

#[test]
fn deleting_a_permission_never_widens_access() {
    let broker = ruled(&[]);
    let (user_name, host) = (Name::from("ana"), Name::from("/"));
    broker.engine.put_permission(Permission { read: "^own".into(), user: user_name, host, ..<_>::default() }).unwrap();
    broker.engine.delete_permission("ana", "/").unwrap();
    refuse(&mut user(&broker, "ana"), declare(durable("any", "")));
}

#[test]
fn a_virtual_host_that_leaves_the_file_takes_its_permissions_with_it() {
    let broker = ruled(&[]);
    broker.engine.reconfigure(vec!["v".into()], Vec::new(), usize::MAX);
    put_user(&broker.engine, "cy", "v", [".*"; 3]);
    broker.engine.reconfigure(Vec::new(), Vec::new(), usize::MAX);
    assert!(broker.engine.permissions().is_empty());
}

#[test]
fn a_changed_rule_reaches_open_connections_and_ends_only_those_that_read_what_they_may_not() {
    let broker = ruled(&["jobs ana bo ana"]);
    let (mut ana, mut bo) = (user(&broker, "ana"), user(&broker, "bo"));
    ana.declare("jobs", "");
    bo.consume(consume(1, "jobs", Credit::Unlimited));
    ana.fill("jobs", "first");
    assert_eq!(texts(&bo.received()), ["first"]);

    broker.engine.reconfigure_access(settings(&["jobs - - -"]));
    refuse(&mut ana, send(persistent("jobs", "second")));
    let mut admin = user(&broker, "admin");
    admin.fill("jobs", "third");

    assert!(bo.received().is_empty());
    assert!(eviction(&mut bo).unwrap().contains("read access to queue 'jobs'"));
    assert_eq!(eviction(&mut ana), None);
    drop(bo);
    assert_eq!(admin.drain("jobs"), ["first", "third"]);
}

#[test]
fn a_user_who_is_deleted_and_made_again_at_once_still_loses_its_connections() {
    let broker = ruled(&[]);
    put_user(&broker.engine, "cy", "/", [".*"; 3]);
    let mut cy = user(&broker, "cy");
    put_user(&broker.engine, "cy", "/", [".*"; 3]);
    assert_eq!(eviction(&mut cy), None);

    broker.engine.delete_account("cy").unwrap();
    put_user(&broker.engine, "cy", "/", [".*"; 3]);
    assert_eq!(eviction(&mut cy).unwrap(), "user 'cy' has been deleted");
    refuse(&mut cy, declare(durable("late", "")));
}

#[test]
fn a_deleted_virtual_host_takes_its_connections_and_permissions_with_it() {
    let broker = ruled(&[]);
    let make = |broker: &Fixture| broker.engine.put_host(HostSpec { name: "v".into(), ..<_>::default() }).unwrap();
    make(&broker);
    assert_eq!(try_user(&broker, "ana", "", "v").err().unwrap().kind(), ErrorKind::AccessRefused);
    put_user(&broker.engine, "cy", "v", [".*"; 3]);
    let mut cy = try_user(&broker, "cy", "", "v").unwrap();
    cy.declare("jobs", "");

    broker.engine.delete_host("v").unwrap();
    assert_eq!(eviction(&mut cy).unwrap(), "vhost 'v' has been deleted");
    broker.sync();
    let broker = broker.crash_and_restart();
    assert!(make(&broker));
    assert!(broker.engine.permissions().is_empty() && broker.engine.queues("v").unwrap().is_empty());
}

#[test]
fn the_built_in_guest_keeps_its_rights_when_it_is_changed_and_stays_away_once_deleted() {
    let broker = Fixture::new();
    broker.engine.put_account(Account { name: "guest".into(), ..Account::default() }).unwrap();
    broker.sync();
    let broker = broker.crash_and_restart();
    assert_eq!(broker.engine.permissions(), [Permission::full("guest".into(), "/".into())]);

    broker.engine.delete_account("guest").unwrap();
    broker.sync();
    let broker = broker.crash_and_restart();
    assert!(broker.engine.accounts().is_empty() && broker.engine.permissions().is_empty());
}

#[test]
fn a_token_that_runs_out_ends_its_connection_unless_it_is_renewed() {
    let broker = ruled(&[]);
    let [mut idle, mut renewing] = [(); 2].map(|()| try_user(&broker, "", "ana 10", "/").unwrap());
    let mut renew = |token: &str| renewing.call_on(SessionId::CONNECTION, Command::UpdateSecret(Secret(token.into())));
    assert!(matches!(renew("admin 99"), Reply::Failed(_)));
    assert!(matches!(renew("ana 20"), Reply::Done));

    broker.advance(secs(10));
    assert_eq!((eviction(&mut idle).as_deref(), eviction(&mut renewing)), (Some("the token has expired"), None));
    broker.advance(secs(10));
    assert!(eviction(&mut renewing).is_some());
}

#[test]
fn quotas_count_what_is_open_now() {
    let quotas = Quotas {
        connections: Some(3),
        connections_per_user: Some(2),
        channels_per_connection: Some(1),
        queues: Some(1),
    };
    let broker = broker_with(Settings { quotas, ..settings(&[]) });
    let is_full = |name| try_user(&broker, name, "", "/").err().is_some_and(|it| it.kind() == ErrorKind::LimitExceeded);
    let (mut ana, second) = (user(&broker, "ana"), user(&broker, "ana"));
    assert!(is_full("ana") && !is_full("bo"));
    let _third = user(&broker, "bo");
    assert!(is_full("bo"));
    drop(second);
    assert!(!is_full("ana"));

    ana.declare("one", "");
    assert_eq!(ana.failure(declare(durable("two", ""))).kind(), ErrorKind::LimitExceeded);
    ana.ok(Command::DeleteQueue { name: "one".into(), if_unused: false, if_empty: false });
    ana.declare("two", "");

    let open = || Command::Open(OnFailure::Continue);
    assert!(matches!(ana.call_on(SessionId(2), open()), Reply::Failed(it) if it.kind() == ErrorKind::LimitExceeded));
    ana.ok(Command::Close);
    assert!(matches!(ana.call_on(SessionId(2), open()), Reply::Done));
}

#[test]
fn a_branch_is_its_users_even_after_a_crash() {
    let broker = ruled(&[]);
    let (mut ana, xid) = (user(&broker, "ana"), Xid { format: 1, global: b"g".into(), branch: Vec::new() });
    let xa = |xa| Command::Xa(Box::new(xa));
    ana.declare("jobs", "");
    ana.ok(xa(Xa::Start { xid: xid.clone(), transaction: TX, join: false, timeout: None }));
    ana.ok(send_in_transaction(persistent("jobs", "held")));
    ana.ok(xa(Xa::End { xid: xid.clone(), failed: false }));
    ana.call(xa(Xa::Prepare(xid.clone())));

    let broker = broker.crash_and_restart();
    let in_doubt = |name| matches!(user(&broker, name).call(xa(Xa::Recover)), Reply::InDoubt(xids) if !xids.is_empty());
    assert_eq!(["ana", "bo", "admin"].map(in_doubt), [true, false, true]);
    refuse(&mut user(&broker, "bo"), xa(Xa::Rollback(xid.clone())));
    let mut ana = user(&broker, "ana");
    ana.ok(xa(Xa::Commit { xid, one_phase: false }));
    assert_eq!(ana.drain("jobs"), ["held"]);
}
