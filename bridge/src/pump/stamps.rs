//! The headers that a bridge reads and writes: where a message has been, its ids, and why it failed.
//!
//! Stored messages have these, so their names and spellings cannot change.

use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::settings::canonical;
use crate::{Bridge, Endpoint, Parcel, Quality, Value};

/// A Java identifier, so that selectors can name it.
const PATH: &str = "crossdock_bridge_path";
const DUPLICATE_ID: &str = "_AMQ_DUPL_ID";
const DELAY: &str = "x-delay";
const BRIDGE: &str = "x-bridge-name";
const SOURCE: &str = "x-bridge-source";
const TARGET: &str = "x-bridge-target";
const CAUSE: &str = "x-bridge-error";
const ATTEMPTS: &str = "x-bridge-attempts";
const SOURCE_ID: &str = "x-bridge-source-id";
const EXPIRY: &str = "x-bridge-expires";
/// The source's broker would act on these a second time, and could take a retry or a dead letter for a duplicate.
const SET_ASIDE: [&str; 3] = [DUPLICATE_ID, "x-deduplication-header", DELAY];
const SET_ASIDE_PREFIX: &str = "x-bridge-original-";
const MAX_CAUSE_BYTES: usize = 1024;

pub(super) struct Stamps {
    /// What the bridge adds to the path: its source under each of its addresses, and itself.
    departure: String,
    /// A path with one of these has been at the target, or has crossed this bridge.
    returning: Vec<String>,
}

impl Stamps {
    pub(super) fn new(bridge: &Bridge) -> Self {
        let (sources, mut returning) = (places(&*bridge.source, &bridge.from), places(&*bridge.target, &bridge.to));
        let own = mark(&[&bridge.name, &sources.concat(), &bridge.from, &returning.concat(), &bridge.to]);
        let departure = sources.concat() + &own;
        returning.push(own);
        Self { departure, returning }
    }

    pub(super) fn would_loop(&self, parcel: &Parcel) -> bool {
        let path = parcel.header(PATH).and_then(Value::as_str);
        path.is_some_and(|path| self.returning.iter().any(|mark| path.contains(mark)))
    }

    /// Narrows a selector so that a queue keeps what would loop, for its other consumers.
    pub(super) fn without_loops(&self, selector: Option<&str>) -> String {
        let unmarked: Vec<_> = self.returning.iter().map(|mark| format!("{PATH} NOT LIKE '%{mark}%'")).collect();
        let no_loop = format!("{PATH} IS NULL OR ({})", unmarked.join(" AND "));
        selector.map_or(no_loop.clone(), |selector| format!("({selector}) AND ({no_loop})"))
    }

    pub(super) fn for_target(&self, bridge: &Bridge, parcel: &Parcel, stable_id: Option<&str>) -> Parcel {
        let mut outgoing = parcel.clone();
        append(&mut outgoing, PATH, "", &self.departure);
        let id = parcel.message_id.as_ref().and_then(Value::as_str).or(stable_id);
        if let Some((header, id)) = bridge.id_header.as_ref().zip(id) {
            append(&mut outgoing, header, ",", id);
        }
        if let Some(id) = stable_id.filter(|_| bridge.quality == Quality::ExactlyOnce && !bridge.is_transacted()) {
            outgoing.set_header(DUPLICATE_ID, format!("{}/{id}", bridge.name));
        }
        outgoing
    }
}

fn append(parcel: &mut Parcel, header: &str, separator: &str, item: &str) {
    let earlier = parcel.header(header).and_then(Value::as_str);
    let list = earlier.map_or_else(|| item.to_owned(), |earlier| [earlier, separator, item].concat());
    parcel.set_header(header, list);
}

/// One mark for each address by which a destination is known.
fn places(endpoint: &dyn Endpoint, destination: &str) -> Vec<String> {
    let destination = canonical(destination);
    let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let place = |address: String| {
        let address = address.replacen("localhost:", "127.0.0.1:", 1);
        // Every machine has these, and they are not the same place.
        let is_local = ["127.", "[::1]", "0.0.0.0", "[::]"].iter().any(|prefix| address.starts_with(prefix));
        mark(&[if is_local { &machine } else { "" }, &address, &destination])
    };
    let mut marks: Vec<_> = endpoint.addresses().into_iter().map(place).collect();
    marks.sort_unstable();
    marks.dedup();
    marks
}

fn mark(parts: &[&str]) -> String {
    let digest = Sha256::digest(parts.join("\0"));
    format!("[{}]", hex::encode(&digest[..5]))
}

/// Stands for a message that may have no id, when its refusals are counted across reconnections.
pub(super) fn fingerprint(parcel: &Parcel, stable_id: Option<&str>) -> [u8; 32] {
    let Parcel { body, correlation_id, message_type, timestamp, headers, .. } = parcel;
    let whole = || Sha256::new_with_prefix(format!("{:?}", (correlation_id, message_type, timestamp, headers)));
    stable_id.map_or_else(|| whole().chain_update(body).finalize(), Sha256::digest).into()
}

/// A copy that the source's broker will keep as it is: it neither expires nor counts as a duplicate.
fn kept(parcel: &Parcel, attempts: u32, stable_id: Option<&str>) -> Parcel {
    let mut copy = parcel.clone();
    for name in SET_ASIDE {
        copy.take_header(name).into_iter().for_each(|value| copy.set_header(&[SET_ASIDE_PREFIX, name].concat(), value));
    }
    copy.expires_at.take().into_iter().for_each(|time| copy.set_header(EXPIRY, time));
    stable_id.into_iter().for_each(|id| copy.set_header(SOURCE_ID, id));
    copy.set_header(ATTEMPTS, i64::from(attempts));
    copy
}

pub(super) fn parked(parcel: &Parcel, attempts: u32, stable_id: Option<&str>, delay: Duration) -> Parcel {
    let mut copy = kept(parcel, attempts, stable_id);
    copy.set_header(DELAY, i64::try_from(delay.as_millis()).unwrap_or(i64::MAX));
    copy
}

/// Undoes [`parked`], and gives the attempts and the stable id.
pub(super) fn unpark(parcel: &mut Parcel) -> (u32, Option<String>) {
    parcel.take_header(DELAY);
    for name in SET_ASIDE {
        parcel.take_header(&[SET_ASIDE_PREFIX, name].concat()).into_iter().for_each(|it| parcel.set_header(name, it));
    }
    let time = |value| if let Value::Time(time) = value { Some::<SystemTime>(time) } else { None };
    parcel.expires_at = parcel.take_header(EXPIRY).and_then(time);
    let attempts = parcel.take_header(ATTEMPTS).and_then(|count| count.as_i64()?.try_into().ok());
    (attempts.unwrap_or(0), parcel.take_header(SOURCE_ID).and_then(|id| Some(id.as_str()?.to_owned())))
}

pub(super) fn dead_letter(
    bridge: &Bridge,
    parcel: &Parcel,
    attempts: u32,
    stable_id: Option<&str>,
    cause: &str,
) -> Parcel {
    let mut copy = kept(parcel, attempts, stable_id);
    copy.set_header(BRIDGE, bridge.name.as_str());
    copy.set_header(SOURCE, bridge.from.as_str());
    copy.set_header(TARGET, format!("{} {}", bridge.target.describe(), bridge.to));
    copy.set_header(CAUSE, &cause[..cause.floor_char_boundary(MAX_CAUSE_BYTES)]);
    copy
}
