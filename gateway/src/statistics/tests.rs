use std::collections::BTreeMap;
use std::time::Duration;

use crossdock_message::{Name, Timestamp};

use super::ledger::Ledger;
use super::series::Reading;
use super::survey::{Finding, HostSurvey, Survey};
use super::timeline::INTERVAL;
use super::{Rates, Sample, Subject};

const ORDERS: Subject<'_> = Subject::Queue { host: "/", name: "orders" };
const HOUR: u32 = 3600;

/// Owns the clock, and the queues of one virtual host.
#[derive(Default)]
struct Fixture {
    ledger: Ledger,
    elapsed: Duration,
    time: Timestamp,
    queues: BTreeMap<Name, (u64, Reading)>,
    last_id: u64,
}

impl Fixture {
    fn with_orders() -> Self {
        let mut broker = Self::default();
        broker.declare("orders");
        broker.sample_after(Duration::ZERO);
        broker
    }

    fn declare(&mut self, name: &str) {
        self.last_id += 1;
        self.queues.insert(name.into(), (self.last_id, Reading::default()));
    }

    fn orders(&mut self) -> &mut Reading {
        &mut self.queues.get_mut("orders").unwrap().1
    }

    fn publish(&mut self, count: u64) {
        self.orders().published += count;
        self.orders().ready += count;
    }

    fn sample_after(&mut self, delay: Duration) {
        (self.elapsed, self.time) = (self.elapsed + delay, self.time + delay);
        let queues = self.queues.iter().map(|(name, &(id, reading))| Finding { name: name.clone(), id, reading });
        let whole = self.queues.get("orders").map_or_else(Reading::default, |queue| queue.1);
        let host = HostSurvey { whole, queues: queues.collect(), exchanges: Vec::new() };
        self.ledger.record(self.elapsed, self.time, Survey::from([("/".into(), host)]));
    }

    fn run(&mut self, seconds: u32, mut each_interval: impl FnMut(&mut Self)) {
        for _ in 0..u64::from(seconds) / INTERVAL.as_secs() {
            each_interval(self);
            self.sample_after(INTERVAL);
        }
    }

    fn history(&self) -> Vec<Sample> {
        self.ledger.history(ORDERS)
    }

    fn allocated_bytes(&self) -> usize {
        self.ledger.series(ORDERS).unwrap().allocated_bytes()
    }
}

#[test]
fn rates_follow_the_traffic_and_fall_to_nothing_after_it() {
    let mut broker = Fixture::with_orders();
    broker.run(10, |broker| {
        broker.publish(100);
        let orders = broker.orders();
        orders.ready -= 60;
        orders.delivered += 60;
        orders.acknowledged += 40;
        orders.redelivered += 8;
        orders.dead_lettered += 2;
        orders.unacknowledged += 12;
        orders.delayed += 6;
    });
    let expected = Rates {
        published: 50.0,
        delivered: 30.0,
        acknowledged: 20.0,
        redelivered: 4.0,
        dead_lettered: 1.0,
        depth: 29.0,
    };
    assert_eq!(broker.ledger.rates(ORDERS), expected);
    assert_eq!(broker.ledger.rates(Subject::Host("/")), expected);
    assert_eq!(broker.ledger.rates(Subject::Exchange { host: "/", name: "orders" }), Rates::default());

    broker.run(6, |_| {});
    assert_eq!(broker.ledger.rates(ORDERS), Rates::default());
    broker.run(6, |broker| broker.orders().ready -= 10);
    assert_eq!(broker.ledger.rates(ORDERS).depth, -5.0);
}

#[test]
fn a_late_sample_or_a_clock_that_is_set_back_does_not_bend_a_rate() {
    let mut broker = Fixture::with_orders();
    broker.time = Timestamp::from_secs(1_000_000);
    broker.run(10, |broker| broker.publish(20));
    broker.publish(300);
    broker.time = Timestamp::from_secs(5);
    broker.sample_after(Duration::from_secs(30));
    assert_eq!(broker.ledger.rates(ORDERS).published, 10.0);
}

#[test]
fn history_is_fine_for_five_minutes_and_coarse_for_two_hours() {
    let mut broker = Fixture::with_orders();
    broker.run(3 * HOUR, |broker| broker.publish(14));

    let history = broker.history();
    assert_eq!(broker.time.since(history[0].time).as_secs(), 2 * 3600);
    assert_eq!(history.last().unwrap().time, broker.time);
    for [earlier, sample] in history.array_windows() {
        let is_recent = broker.time.since(earlier.time).as_secs() <= 300;
        assert_eq!(sample.time.since(earlier.time).as_secs(), if is_recent { 2 } else { 60 });
        assert_eq!((sample.ready, sample.rates.published), (sample.time.as_secs() * 7, 7.0));
    }
}

#[test]
fn a_short_burst_still_counts_in_the_coarse_history() {
    let mut broker = Fixture::with_orders();
    broker.run(70, |_| {});
    broker.run(2, |broker| broker.publish(600));
    broker.run(2, |broker| broker.orders().ready = 0);
    broker.run(HOUR, |_| {});

    let busy = broker.history().into_iter().filter(|sample| sample.rates.published > 0.0);
    assert_eq!(busy.map(|sample| (sample.time.as_secs(), sample.rates.published)).collect::<Vec<_>>(), [(120, 10.0)]);
}

#[test]
fn counts_of_any_size_come_back_exactly() {
    let (mut broker, depths) = (Fixture::with_orders(), [1, 63, 64, u64::MAX, 0, 1 << 63, 1 << 35, 127]);
    for depth in depths {
        broker.run(2, |broker| broker.orders().ready = depth);
    }
    broker.run(120, |_| {});
    assert_eq!(broker.history()[1..=depths.len()].iter().map(|sample| sample.ready).collect::<Vec<_>>(), depths);
}

#[test]
fn a_busy_queue_takes_a_few_kilobytes_and_an_idle_one_allocates_nothing() {
    let mut broker = Fixture::with_orders();
    broker.run(600, |_| {});
    assert_eq!(broker.allocated_bytes(), 0);

    broker.run(3 * HOUR, |broker| {
        let orders = broker.orders();
        for total in [&mut orders.published, &mut orders.delivered, &mut orders.acknowledged] {
            *total += 2000;
        }
        assert!(broker.allocated_bytes() < 4500, "{}", broker.allocated_bytes());
    });

    broker.run(2 * HOUR + 120, |_| {});
    assert_eq!(broker.allocated_bytes(), 0);
    assert!(broker.history().len() > 250, "and its history is all there");
}

#[test]
fn what_is_deleted_is_forgotten() {
    let mut broker = Fixture::with_orders();
    broker.run(10, |broker| broker.publish(5));
    broker.run(2, |broker| broker.queues.clear());
    assert!(broker.ledger.series(ORDERS).is_none());

    broker.run(2, |broker| broker.declare("orders"));
    broker.ledger.record(broker.elapsed, broker.time, Survey::new());
    assert!(broker.ledger.series(ORDERS).is_none() && broker.ledger.series(Subject::Host("/")).is_none());
}

#[test]
fn what_is_made_again_between_two_samples_starts_afresh() {
    let depths =
        |broker: &Fixture, subject| broker.ledger.history(subject).iter().map(|it| it.ready).collect::<Vec<_>>();
    let mut broker = Fixture::with_orders();
    broker.run(10, |broker| broker.publish(5));
    broker.declare("orders");
    broker.run(2, |broker| broker.publish(1000));
    assert_eq!(depths(&broker, ORDERS), [0, 1000]);
    assert_eq!(broker.ledger.rates(ORDERS).published, 500.0);

    broker.declare("orders");
    broker.run(2, |broker| broker.publish(3));
    assert_eq!(depths(&broker, Subject::Host("/")), [0, 3]);
}

#[test]
fn a_backlog_that_a_start_recovers_is_not_growth() {
    let mut broker = Fixture::default();
    broker.declare("orders");
    broker.orders().ready = 1_000_000;
    broker.run(4, |_| {});
    assert_eq!(broker.ledger.rates(ORDERS), Rates::default());
    assert_eq!(broker.history()[0].ready, 1_000_000);
}
