//! Making and deleting virtual hosts, and taking up a new configuration.

use crossdock_message::Name;
use crossdock_session::{Error, ErrorKind};

use super::HostSpec;
use crate::engine::DEFAULT_HOST;
use crate::errors::check_name_length;
use crate::settings::QueueRules;
use crate::work::Work;
use crate::{Engine, QueueRule};

impl Engine {
    pub fn hosts(&self) -> Vec<HostSpec> {
        let mut specs: Vec<_> = self.0.all_hosts().iter().map(|host| host.spec()).collect();
        specs.sort_by(|a, b| a.name.cmp(&b.name));
        specs
    }

    pub fn host(&self, name: &str) -> Result<HostSpec, Error> {
        Ok(self.0.host(name)?.spec())
    }

    /// Tells whether it is new.
    pub fn put_host(&self, spec: HostSpec) -> Result<bool, Error> {
        check_name_length("vhost name", &spec.name)?;
        if spec.name.is_empty() {
            return Err(Error::new(ErrorKind::InvalidArgument, "a vhost needs a name"));
        }
        let _one_at_a_time = self.0.configured_hosts.lock();
        let is_new = self.0.host(&spec.name).is_err();
        self.0.add_host(&spec.name).store_spec(&self.0, spec)?;
        Ok(is_new)
    }

    /// With all that is in it. Fails as `Conflict` for `/`, and for one that the file names.
    pub fn delete_host(&self, name: &str) -> Result<(), Error> {
        let configured = self.0.configured_hosts.lock();
        let host = self.0.host(name)?;
        let refuse = |why| Err(Error::new(ErrorKind::Conflict, format!("vhost '{name}' cannot be deleted: {why}")));
        if name == DEFAULT_HOST {
            return refuse("it is always there");
        } else if configured.contains(&host.name) {
            return refuse("the configuration file names it; remove it there first");
        }
        self.0.remove_host(name);
        // Permissions go first, so that no crash can leave them to a later virtual host of this name.
        self.0.access.forget_host(&self.0, name);
        host.delete(&mut Work::new(&self.0));
        Ok(())
    }

    /// Applies a new configuration file's virtual hosts, queue settings and memory limit.
    ///
    /// A virtual host that it no longer names goes only if that destroys nothing.
    pub fn reconfigure(&self, virtual_hosts: Vec<Name>, queue_rules: Vec<QueueRule>, memory_limit: usize) {
        let mut configured = self.0.configured_hosts.lock();
        let mut work = Work::new(&self.0);
        virtual_hosts.iter().for_each(|name| drop(self.0.add_host(name)));
        let dropped = configured.iter().filter(|name| *name != DEFAULT_HOST && !virtual_hosts.contains(name));
        for host in dropped.filter_map(|name| self.0.host(name).ok()) {
            if host.close_if_vacant() {
                self.0.remove_host(&host.name);
                self.0.access.forget_host(&self.0, &host.name);
                host.delete(&mut work);
            } else {
                tracing::info!(vhost = ?host.name, "a vhost that is no longer configured stays, because it is in use");
            }
        }
        *configured = virtual_hosts;

        *self.0.queue_rules.write() = QueueRules::new(queue_rules);
        self.0.all_hosts().iter().for_each(|host| host.reconfigure_queues(&mut work));
        self.0.memory.set_limit(memory_limit);
    }
}
