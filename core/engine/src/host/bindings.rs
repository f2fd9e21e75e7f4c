//! Binding and unbinding. A binding is stored if both of its ends outlive a restart.

use std::sync::Arc;

use crossdock_message::Name;
use crossdock_session::{Binding, Bound, Error, ErrorKind};

use super::exchanges::check_not_default;
use super::{Edit, Owner, Topology, VirtualHost};
use crate::engine::Core;
use crate::errors::{Subject, check_name_length};
use crate::routing::{Link, LinkEnd};
use crate::store::{Definition, ObjectId, Record};

/// In one virtual host.
pub(super) const MAX_BINDINGS: usize = 1_000_000;

impl VirtualHost {
    /// Tells whether the binding is stored.
    pub(crate) fn bind(&self, core: &Core, binding: Binding, client: Owner) -> Result<bool, Error> {
        check_name_length("binding key", &binding.key)?;
        let mut edit = self.edit(core);
        edit.check_may_bind(&binding, client)?;
        if let Some(link) = edit.find_link(&binding) {
            return Ok(link.stored);
        } else if edit.link_count >= MAX_BINDINGS {
            let cause = format!("vhost '{}' has {MAX_BINDINGS} bindings; delete some", self.name);
            return Err(Error::new(ErrorKind::LimitExceeded, cause));
        }
        let link = edit.link(core.new_object_id(), binding, &self.name)?;
        if link.stored {
            edit.define(link.id, Definition::Binding { host: self.name.clone(), binding: link.binding.clone() });
        }
        Ok(link.stored)
    }

    /// Finds what would be wrong with a binding whose destination is yet to be made.
    pub(super) fn check_binding(&self, binding: &Binding) -> Result<(), Error> {
        check_not_default(&binding.source)?;
        check_name_length("binding key", &binding.key)?;
        let topology = self.topology.read();
        let source = topology.exchanges.get(&binding.source);
        source
            .ok_or_else(|| Subject::exchange(&binding.source, &self.name).not_found())?
            .conditions(binding, &self.name)?;
        Ok(())
    }

    pub(crate) fn restore_binding(&self, id: ObjectId, binding: &Binding) {
        if let Err(error) = self.topology.write().link(id, binding.clone(), &self.name) {
            tracing::error!(cause = ?error.cause(), "a stored binding cannot be used");
        }
    }

    pub(crate) fn unbind(&self, core: &Core, binding: &Binding, client: Owner) -> Result<(), Error> {
        let mut edit = self.edit(core);
        edit.check_may_bind(binding, client)?;
        if let Some(link) = edit.find_link(binding).cloned() {
            let mut unused = Vec::new();
            edit.unlink(&link, &mut unused);
            edit.remove_exchanges(unused);
        }
        Ok(())
    }
}

impl Topology {
    fn check_may_bind(&self, binding: &Binding, client: Owner) -> Result<(), Error> {
        check_not_default(&binding.source)?;
        match &binding.destination {
            Bound::Exchange(name) => check_not_default(name),
            Bound::Queue(name) => self.queues.get(name).map_or(Ok(()), |queue| queue.check_access(client)),
        }
    }

    pub(super) fn find_link(&self, binding: &Binding) -> Option<&Arc<Link>> {
        let links = self.links_to.get(&binding.destination)?.get(&(binding.source.clone(), binding.key.clone()))?;
        links.iter().find(|link| link.binding.arguments.is_equivalent(&binding.arguments))
    }

    fn link(&mut self, id: ObjectId, binding: Binding, host: &str) -> Result<Arc<Link>, Error> {
        let missing_exchange = |name| Subject::exchange(name, host).not_found();
        let (end, end_lasts) = match &binding.destination {
            Bound::Queue(name) => {
                let queue = self.queues.get(name).ok_or_else(|| Subject::queue(name, host).not_found())?;
                (LinkEnd::Queue(Arc::clone(queue)), queue.is_stored())
            }
            Bound::Exchange(name) => {
                let exchange = self.exchanges.get(name).ok_or_else(|| missing_exchange(name))?;
                (LinkEnd::Exchange(name.clone()), exchange.spec.durable)
            }
        };
        let source = self.exchanges.get_mut(&binding.source).ok_or_else(|| missing_exchange(&binding.source))?;
        let stored = end_lasts && source.spec.durable;
        let link = source.link(id, binding, end, stored, host)?;
        let Binding { source, destination, key, .. } = &link.binding;
        let to_destination = self.links_to.entry(destination.clone()).or_default();
        to_destination.entry((source.clone(), key.clone())).or_default().push(Arc::clone(&link));
        self.link_count += 1;
        Ok(link)
    }
}

impl Edit<'_> {
    /// Adds the source to `unused` if it is auto-delete and this was its last binding.
    pub(super) fn unlink(&mut self, link: &Link, unused: &mut Vec<Name>) {
        let Binding { source, destination, key, .. } = &link.binding;
        self.link_count -= 1;
        if let Some(to_destination) = self.links_to.get_mut(destination) {
            let place = (source.clone(), key.clone());
            if let Some(links) = to_destination.get_mut(&place) {
                links.retain(|other| other.id != link.id);
                if links.is_empty() {
                    to_destination.remove(&place);
                }
            }
            if to_destination.is_empty() {
                self.links_to.remove(destination);
            }
        }
        if let Some(exchange) = self.exchanges.get_mut(source) {
            exchange.unlink(link);
            if exchange.spec.auto_delete && exchange.is_unused() {
                unused.push(source.clone());
            }
        }
        if link.stored {
            self.records.push(Record::Remove { id: link.id });
        }
    }

    pub(super) fn unlink_all(&mut self, destination: &Bound, unused: &mut Vec<Name>) {
        for link in self.links_to.remove(destination).unwrap_or_default().into_values().flatten() {
            self.unlink(&link, unused);
        }
    }
}
