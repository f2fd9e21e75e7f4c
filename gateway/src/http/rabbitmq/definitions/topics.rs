//! Keeps topic permissions, which cannot be applied, from widening anyone's access.
//!
//! In RabbitMQ one narrows a user's right to an exchange to some routing keys. Here the user loses that right to the
//! whole exchange, and keeps all else.

use crossdock_engine::access::Permission;
use crossdock_engine::split_look_ahead;
use crossdock_message::Name;
use serde::Deserialize;

const MATCHING_EVERY_KEY: [&str; 4] = [".*", "^.*", ".*$", "^.*$"];

#[derive(Deserialize)]
pub(super) struct TopicPermission {
    pub(super) user: Name,
    pub(super) vhost: Name,
    pub(super) exchange: Name,
    write: String,
    read: String,
}

impl TopicPermission {
    pub(super) fn concerns(&self, permission: &Permission) -> bool {
        self.user == permission.user && self.vhost == permission.host
    }

    pub(super) fn narrow(&self, permission: &mut Permission) {
        for (keys, names) in [(&self.write, &mut permission.write), (&self.read, &mut permission.read)] {
            if restricts(keys) {
                *names = excluding(&self.exchange, names);
            }
        }
    }

    /// For the report.
    pub(super) fn consequence(&self) -> String {
        let Self { user, exchange, .. } = self;
        let right = match (restricts(&self.write), restricts(&self.read)) {
            (true, true) => "write to or read from",
            (true, false) => "write to",
            (false, true) => "read from",
            (false, false) => return "this one restricts nothing".into(),
        };
        format!("so that access does not widen, the permission of '{user}' no longer lets it {right} '{exchange}'")
    }
}

fn restricts(keys: &str) -> bool {
    !MATCHING_EVERY_KEY.contains(&keys)
}

/// Between an exclusion and the pattern that it guards, which may match anywhere in a name.
const SEARCH: &str = "(?s:.*?)(?:";

/// A pattern that matches what `names` does, but not `exchange`. There can be only one look-ahead, so it adds to any.
fn excluding(exchange: &str, names: &str) -> String {
    let exchange = format!("{}$", regex::escape(exchange));
    match split_look_ahead(names) {
        // An empty pattern matches nothing.
        None if names.is_empty() => String::new(),
        None => format!("^(?!{exchange}){SEARCH}{names})"),
        // A second import changes nothing.
        Some((ruled_out, _)) if format!("|{ruled_out}|").contains(&format!("|{exchange}|")) => names.into(),
        Some((ruled_out, rest)) => format!("^(?!{ruled_out}|{exchange})(?:{rest})"),
    }
}
