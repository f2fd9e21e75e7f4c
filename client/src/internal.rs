//! For Crossdock's other crates. This module promises nothing, and may change in any release.

use std::path::Path;

use crate::link::{self, Pem, Trust};
use crate::{Result, Value};

/// A value of the broker's as an application sees it.
pub fn value_of(value: &crossdock_message::Value) -> Value {
    Value::from_wire(value)
}

/// Trusts the roots in `ca_file`, or else the system's, and shows `identity`: a chain and its key. It reads the files.
pub fn tls_config(ca_file: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<rustls::ClientConfig> {
    let file = |path: &Path| Pem::File(path.into());
    let trust = Trust { named: ca_file.map(file).into_iter().collect(), also_system: false };
    link::tls_config(&trust, identity.map(|(chain, key)| (file(chain), file(key))).as_ref())
}
