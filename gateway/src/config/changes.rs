//! Tells which of a new configuration's changes a running broker cannot take.

use super::{Config, Given, Listener};

impl Config {
    /// By their names in the file.
    pub(crate) fn changes_that_need_a_restart(&self, new: &Self) -> Vec<String> {
        fn differ<T: PartialEq>(old: &Option<Given<T>>, new: &Option<Given<T>>) -> bool {
            old.as_ref().map(|it| &it.value) != new.as_ref().map(|it| &it.value)
        }
        let (tls, new_tls) = (self.tls(), new.tls());
        let fixed = [
            ("tls.certificate", differ(&tls.certificate, &new_tls.certificate)),
            ("tls.key", differ(&tls.key, &new_tls.key)),
            ("tls.client-ca", differ(&tls.client_ca, &new_tls.client_ca)),
            ("tls.client-certificates", differ(&tls.client_certificates, &new_tls.client_certificates)),
            ("store.kind", self.store_kind() != new.store_kind()),
            ("store.data-dir", self.data_dir() != new.data_dir()),
            ("limits.max-message-size", self.limits().max_message_size != new.limits().max_message_size),
            ("limits.login-timeout", self.limits().login_timeout != new.limits().login_timeout),
            ("stomp.nack", self.file.stomp.nack != new.file.stomp.nack),
        ];
        let moved = Listener::ALL.into_iter().filter(|listener| self.address(*listener) != new.address(*listener));
        let changed = fixed.into_iter().filter(|(_, has_changed)| *has_changed).map(|(name, _)| name.to_owned());
        moved.map(|listener| format!("listeners.{listener}")).chain(changed).collect()
    }
}
