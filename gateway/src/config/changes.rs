//! Tells which of a new configuration's changes a running broker cannot take.

use std::mem::discriminant;

use super::{Config, Given, Listener};

impl Config {
    /// By their names in the file.
    pub(crate) fn changes_that_need_a_restart(&self, new: &Self) -> Vec<String> {
        fn differ<T: PartialEq>(old: &Option<Given<T>>, new: &Option<Given<T>>) -> bool {
            old.as_ref().map(|it| &it.value) != new.as_ref().map(|it| &it.value)
        }
        let (tls, new_tls) = (self.tls(), new.tls());
        let (store, new_store) = (self.store(), new.store());
        let databases = store.database().zip(new_store.database());
        let cluster = |config: &Self| {
            let it = config.cluster()?;
            let ca = it.ca.as_ref().map(|ca| ca.value.clone());
            Some((it.node.value.clone(), it.members.clone(), it.secret.read().ok(), it.is_tls, ca))
        };
        let fixed = [
            ("cluster", cluster(self) != cluster(new)),
            ("tls.certificate", differ(&tls.certificate, &new_tls.certificate)),
            ("tls.key", differ(&tls.key, &new_tls.key)),
            ("tls.client-ca", differ(&tls.client_ca, &new_tls.client_ca)),
            ("tls.client-certificates", differ(&tls.client_certificates, &new_tls.client_certificates)),
            ("store.kind", discriminant(&store.kind) != discriminant(&new_store.kind)),
            ("store.data-dir", store.data_dir() != new_store.data_dir()),
            ("store.min-free-disk", store.disk.min_free != new_store.disk.min_free),
            ("store.io-uring", store.disk.io_uring != new_store.disk.io_uring),
            ("store.shared", store.is_shared != new_store.is_shared),
            ("store.url", databases.is_some_and(|(old, new)| !old.has_url_of(new))),
            ("store.node", databases.is_some_and(|(old, new)| !old.has_node_of(new))),
            ("limits.max-message-size", self.limits().max_message_size != new.limits().max_message_size),
            ("limits.login-timeout", self.limits().login_timeout != new.limits().login_timeout),
            ("stomp.nack", self.file.stomp.nack != new.file.stomp.nack),
        ];
        let moved = Listener::ALL.into_iter().filter(|listener| self.address(*listener) != new.address(*listener));
        let changed = fixed.into_iter().filter(|(_, has_changed)| *has_changed).map(|(name, _)| name.to_owned());
        moved.map(|listener| format!("listeners.{listener}")).chain(changed).collect()
    }
}
