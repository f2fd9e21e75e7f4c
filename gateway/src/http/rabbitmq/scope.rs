//! Which virtual hosts a request may look into.

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use crossdock_engine::access::Duty;
use crossdock_message::Name;

use crate::http::App;
use crate::http::caller::Caller;
use crate::http::error::{Failure, Result};

/// The virtual hosts that a request is about: the path's `{vhost}`, or else all that the caller may see.
pub(super) struct Scope {
    pub(super) caller: Caller,
    /// By name.
    pub(super) hosts: Vec<Name>,
}

impl FromRequestParts<App> for Scope {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        caller.require(Duty::Manage)?;
        let path = RawPathParams::from_request_parts(parts, app).await;
        let path = path.map_err(|rejection| Failure::bad_request(rejection.body_text()))?;
        let hosts = match path.iter().find(|(key, _)| *key == "vhost") {
            Some((_, host)) => vec![require_host(&caller, host).map(|()| host.into())?],
            None => caller.engine.hosts().into_iter().map(|it| it.name).filter(|host| caller.sees(host)).collect(),
        };
        Ok(Self { caller, hosts })
    }
}

impl Scope {
    pub(super) fn includes(&self, host: &Name) -> bool {
        self.hosts.binary_search(host).is_ok()
    }

    /// A virtual host that has been deleted meanwhile adds nothing.
    pub(super) fn gather<T>(
        &self,
        of: impl Fn(&Name) -> std::result::Result<Vec<T>, crossdock_session::Error>,
    ) -> Vec<T> {
        self.hosts.iter().flat_map(|host| of(host).unwrap_or_default()).collect()
    }
}

/// Fails unless the virtual host exists, and the caller may look into it.
pub(super) fn require_host(caller: &Caller, host: &str) -> Result<()> {
    caller.require_sight(host)?;
    caller.engine.host(host)?;
    Ok(())
}
