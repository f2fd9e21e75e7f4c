//! Slows those who guess passwords.
//!
//! Each failure adds to a debt that time pays off, and beyond an allowance a verdict waits until it is paid. A right
//! password waits as long as a wrong one, so neither hanging up early nor guessing in parallel learns anything sooner.
//! Debts are kept in a table of fixed size, where two that collide are shared and none can be pushed out.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const SLOTS: usize = 16 * 1024;
/// What a failure costs one user at one address, and that address as a whole.
const COSTS_MS: [u64; 2] = [1000, 100];
const ALLOWANCE_MS: u64 = 10_000;
const LONGEST_WAIT_MS: u64 = 5000;

pub(super) struct Throttle {
    hasher: RandomState,
    epoch: Instant,
    /// When each debt will have been paid, in milliseconds from the epoch.
    paid_at: Mutex<Vec<u64>>,
}

/// The slots of an attempt's two debts.
#[derive(Clone, Copy)]
pub(super) struct Suspect([usize; 2]);

impl Throttle {
    pub(super) fn new(epoch: Instant) -> Self {
        Self { hasher: RandomState::new(), epoch, paid_at: Mutex::new(vec![0; 2 * SLOTS]) }
    }

    pub(super) fn suspect(&self, address: Option<SocketAddr>, user: &str) -> Suspect {
        let network = address.map(|address| match address.ip().to_canonical() {
            // One machine may have a whole /64.
            IpAddr::V6(ip) => IpAddr::V6(Ipv6Addr::from_bits(ip.to_bits() >> 64 << 64)),
            ip => ip,
        });
        // A directory ignores case and spaces.
        let user = user.to_lowercase().replace(char::is_whitespace, "");
        let slot = |hash: u64| hash as usize % SLOTS;
        Suspect([slot(self.hasher.hash_one((network, user))), SLOTS + slot(self.hasher.hash_one(network))])
    }

    /// How long a verdict must wait. `None` if that is so long that it must be kept from the client.
    pub(super) fn turn(&self, Suspect(slots): Suspect, has_failed: bool, now: Instant) -> Option<Duration> {
        let (now, mut paid_at) = ((now - self.epoch).as_millis() as u64, self.paid_at.lock());
        let wait = paid_at[slots[0]].max(paid_at[slots[1]]).saturating_sub(now + ALLOWANCE_MS);
        if wait > LONGEST_WAIT_MS {
            return None;
        }
        if has_failed {
            slots.into_iter().zip(COSTS_MS).for_each(|(slot, cost)| paid_at[slot] = paid_at[slot].max(now) + cost);
        }
        Some(Duration::from_millis(wait))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_let_through_then_slowed_then_refused_until_time_has_passed() {
        let now = Instant::now();
        let (throttle, guesser, neighbour) = (Throttle::new(now), Suspect([0, SLOTS]), Suspect([1, SLOTS]));
        let waits: Vec<_> = (0..18).map(|_| throttle.turn(guesser, true, now).map(|wait| wait.as_secs())).collect();
        assert_eq!(waits[..11], [Some(0); 11]);
        assert_eq!(waits[11..], [Some(1), Some(2), Some(3), Some(4), Some(5), None, None]);

        assert_eq!(throttle.turn(guesser, false, now), None);
        assert_eq!(throttle.turn(neighbour, false, now), Some(Duration::ZERO));
        assert_eq!(throttle.turn(guesser, false, now + Duration::from_secs(6)), Some(Duration::ZERO));
    }

    #[test]
    fn trying_many_names_slows_that_address_only() {
        let now = Instant::now();
        let throttle = Throttle::new(now);
        let answered = (0..1000).filter_map(|user| throttle.turn(Suspect([user, SLOTS]), true, now));
        assert_eq!(answered.count(), 151);
        assert_eq!(throttle.turn(Suspect([1000, SLOTS + 1]), false, now), Some(Duration::ZERO));
    }

    #[test]
    fn another_spelling_or_another_address_of_one_network_is_the_same_suspect() {
        let throttle = Throttle::new(Instant::now());
        let slots = |address: &str, user| throttle.suspect(address.parse().ok(), user).0;
        assert_eq!(slots("[2001:db8::1]:1", "ana"), slots("[2001:db8::2]:2", " ANA"));
        assert_eq!(slots("192.0.2.1:1", "ana"), slots("[::ffff:192.0.2.1]:1", "ana"));
    }
}
