//! Setting and deleting policies.

use crossdock_message::Name;
use crossdock_session::Error;

use super::Policy;
use crate::Engine;
use crate::access::Principal;
use crate::settings::Decree;
use crate::work::Work;

impl Engine {
    pub fn policies(&self, host: &str) -> Result<Vec<Policy>, Error> {
        let mut policies = self.0.host(host)?.policies();
        policies.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(policies)
    }

    /// Applies to what exists too. Tells whether it is new, and which of its keys mean nothing here.
    pub fn put_policy(&self, who: &Principal, policy: Policy) -> Result<(bool, Vec<Name>), Error> {
        let (host, name) = (self.0.host(&policy.host)?, policy.name.clone());
        let decree = Decree::new(policy)?;
        self.0.access.rights(who, &host.name)?.within(&host).set_policy(&decree.as_declared)?;
        let ignored = decree.ignored_keys.clone();
        let is_new = host.put_policy(&mut Work::new(&self.0), decree)?;
        if !ignored.is_empty() {
            tracing::warn!(policy = ?name, vhost = ?host.name, keys = ?ignored, "ignoring keys that mean nothing here");
        }
        Ok((is_new, ignored))
    }

    pub fn delete_policy(&self, host: &str, name: &str) -> Result<(), Error> {
        self.0.host(host)?.delete_policy(&mut Work::new(&self.0), name)
    }
}
