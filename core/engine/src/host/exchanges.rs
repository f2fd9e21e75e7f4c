//! Declaring and deleting exchanges.

use crossdock_message::Name;
use crossdock_session::{Bound, Error, ErrorKind, ExchangeSpec};
use foldhash::HashMap;

use super::{Edit, VirtualHost};
use crate::engine::Core;
use crate::errors::{Subject, check_name_length};
use crate::routing::Exchange;
use crate::settings::Governed;
use crate::store::{Definition, ObjectId, Record};

/// In one virtual host, beside the built-in ones.
const MAX_EXCHANGES: usize = 100_000;

const BUILT_IN: [(&str, &str); 5] = [
    ("amq.direct", "direct"),
    ("amq.fanout", "fanout"),
    ("amq.topic", "topic"),
    ("amq.headers", "headers"),
    ("amq.match", "headers"),
];

pub(super) fn built_in(host: &str) -> HashMap<Name, Exchange> {
    let exchange = |(name, kind): (&str, &str)| {
        let spec = ExchangeSpec { name: name.into(), kind: kind.into(), durable: true, ..ExchangeSpec::default() };
        (name.into(), Exchange::new(spec, host).expect("the built-in kinds are known"))
    };
    BUILT_IN.into_iter().map(exchange).collect()
}

pub(super) fn check_not_default(name: &str) -> Result<(), Error> {
    if name.is_empty() {
        return Err(Error::new(ErrorKind::AccessRefused, "operation not permitted on the default exchange"));
    }
    Ok(())
}

impl VirtualHost {
    pub(crate) fn declare_exchange(&self, core: &Core, spec: ExchangeSpec) -> Result<(), Error> {
        check_not_default(&spec.name)?;
        check_name_length("exchange name", &spec.name)?;
        let mut exchange = Exchange::new(spec, &self.name)?;
        let name = exchange.spec.name.clone();
        let mut edit = self.edit_unless_deleted(core)?;
        if let Some(existing) = edit.exchanges.get(&name) {
            return existing.check_same(&exchange, &self.name);
        }
        Subject::exchange(&name, &self.name).check_not_reserved()?;
        if edit.exchanges.len() >= BUILT_IN.len() + MAX_EXCHANGES {
            let cause = format!("vhost '{}' has {MAX_EXCHANGES} exchanges; delete some", self.name);
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        let unknown: Vec<_> = exchange.unknown_arguments().collect();
        if !unknown.is_empty() {
            tracing::warn!(exchange = ?name, arguments = ?unknown, "ignoring unknown arguments");
        }
        if exchange.spec.durable {
            let id = *exchange.stored_as.insert(core.new_object_id());
            edit.define(id, Definition::Exchange { host: self.name.clone(), spec: exchange.spec.clone() });
        }
        exchange.follow(edit.policies.choose(Governed::Exchange, &name));
        edit.exchanges.insert(name, exchange);
        Ok(())
    }

    pub(crate) fn restore_exchange(&self, id: ObjectId, spec: &ExchangeSpec) {
        match Exchange::new(spec.clone(), &self.name) {
            Ok(mut exchange) => {
                exchange.stored_as = Some(id);
                let mut topology = self.topology.write();
                exchange.follow(topology.policies.choose(Governed::Exchange, &spec.name));
                topology.exchanges.insert(spec.name.clone(), exchange);
            }
            Err(error) => tracing::error!(cause = ?error.cause(), "a stored exchange cannot be used"),
        }
    }

    pub(crate) fn inspect_exchange(&self, name: &str) -> Result<(), Error> {
        check_not_default(name)?;
        let exists = self.topology.read().exchanges.contains_key(name);
        if exists { Ok(()) } else { Err(Subject::exchange(name, &self.name).not_found()) }
    }

    pub(crate) fn delete_exchange(&self, core: &Core, name: &Name, if_unused: bool) -> Result<(), Error> {
        check_not_default(name)?;
        let subject = Subject::exchange(name, &self.name);
        if name.starts_with("amq.") {
            return Err(Error::new(ErrorKind::AccessRefused, format!("deletion of system {subject} not allowed")));
        }
        let mut edit = self.edit(core);
        if if_unused && edit.exchanges.get(name).is_some_and(|exchange| !exchange.is_unused()) {
            return Err(Error::new(ErrorKind::Conflict, format!("{subject} in use")));
        }
        edit.remove_exchanges(vec![name.clone()]);
        Ok(())
    }
}

impl Edit<'_> {
    /// Also removes the auto-delete exchanges that this leaves unused, without recursion: a chain may be long.
    pub(super) fn remove_exchanges(&mut self, mut doomed: Vec<Name>) {
        while let Some(name) = doomed.pop() {
            let Some(exchange) = self.exchanges.remove(&name) else { continue };
            for link in exchange.links() {
                self.unlink(link, &mut doomed);
            }
            self.unlink_all(&Bound::Exchange(name), &mut doomed);
            self.records.extend(exchange.stored_as.map(|id| Record::Remove { id }));
        }
    }
}
