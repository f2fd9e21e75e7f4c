//! For Crossdock's other crates. This module promises nothing, and may change in any release.

use std::path::Path;

use crate::link::{self, Pem};
use crate::{Result, Value};

/// A value of the broker's as an application sees it.
pub fn value_of(value: &crossdock_message::Value) -> Value {
    Value::from_wire(value)
}

/// Trusts the system's roots and those in `ca_file`, and shows `identity`: a chain and its key. It reads the files.
pub fn tls_config(ca_file: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<rustls::ClientConfig> {
    let file = |path: &Path| Pem::File(path.into());
    link::tls_config(ca_file.map(file).as_slice(), identity.map(|(chain, key)| (file(chain), file(key))).as_ref())
}
