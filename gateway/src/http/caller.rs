//! Who is asking, and what they may see. A route that takes a [`Caller`] needs a login.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use crossdock_engine::access::{Duty, Principal};
use crossdock_engine::admin::ExchangeView;
use crossdock_engine::roster::ConnectionView;
use crossdock_engine::{Engine, GUEST, Peer};
use crossdock_session::{Credentials, Secret};
use tokio::time::timeout;

use super::error::{Failure, Result};
use super::{App, origin};
use crate::audit::Audit;
use crate::net::Arrival;

#[derive(Clone)]
pub(super) struct Caller {
    pub(super) who: Principal,
    pub(super) peer: Peer,
    pub(super) engine: Engine,
    audit: Arc<Audit>,
}

impl FromRequestParts<App> for Caller {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let refused = |reason: String| Failure::new(StatusCode::UNAUTHORIZED, reason);
        let peer = parts.extensions.get::<Peer>().cloned().expect("every connection has one");
        let credentials = match parts.headers.get(AUTHORIZATION) {
            Some(header) => {
                read_login(header).ok_or_else(|| refused("the login is neither Basic nor Bearer".into()))?
            }
            None if peer.certificate.is_some() => Credentials::Anonymous,
            None => return Err(refused("log in first".into())),
        };
        let is_guest = matches!(&credentials, Credentials::Password { user, .. } if user == GUEST);
        if is_guest && peer.is_local() && !origin::is_truly_local(parts, app) {
            let reason = "user 'guest' can only connect via localhost, by that name or an address, and with no proxy";
            app.audit.login_refused(GUEST, &peer, reason);
            return Err(refused(reason.into()));
        }
        let verdict = timeout(app.limits.login_timeout, app.engine.authenticate(credentials, &peer)).await;
        let too_slow = |_| Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the login took too long; try again");
        let who = verdict.map_err(too_slow)?.map_err(refused)?;
        parts.extensions.get::<Arrival>().inspect(|arrival| arrival.admit());
        Ok(Self { who, peer, engine: app.engine.clone(), audit: Arc::clone(&app.audit) })
    }
}

/// A token is a password with no user, as it may be on every other protocol.
fn read_login(header: &HeaderValue) -> Option<Credentials> {
    let (scheme, value) = header.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(Credentials::Password { user: "".into(), password: Secret(value.trim().into()) });
    }
    let both = BASE64_STANDARD.decode(value.trim()).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let colon = both.iter().position(|byte| *byte == b':')?;
    let user = str::from_utf8(&both[..colon]).ok()?.into();
    Some(Credentials::Password { user, password: Secret(both[colon + 1..].to_vec()) })
}

/// Asks for a login, unless a script made the request: the browser would put its own dialogue over the page.
pub(super) async fn challenge(request: Request, next: Next) -> Response {
    let is_scripted = request.headers().contains_key("x-requested-with");
    let mut response = next.run(request).await;
    if response.status() == StatusCode::UNAUTHORIZED && !is_scripted {
        let challenge = HeaderValue::from_static("Basic realm=\"Crossdock\", charset=\"UTF-8\"");
        response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
    }
    response
}

impl Caller {
    pub(super) fn has(&self, duty: Duty) -> bool {
        self.engine.has_duty(&self.who, duty)
    }

    pub(super) fn require(&self, duty: Duty) -> Result<()> {
        let role = match duty {
            Duty::Manage => "management",
            Duty::MakePolicy => "policymaker",
            Duty::Monitor => "monitoring",
            Duty::Administer => "administrator",
        };
        self.has(duty).then_some(()).ok_or_else(|| Failure::forbidden(format!("that needs the role {role}")))
    }

    /// Whether it may look at what is in a virtual host, apart from messages.
    pub(super) fn sees(&self, host: &str) -> bool {
        self.has(Duty::Monitor) || (self.has(Duty::Manage) && self.engine.reaches(&self.who, host))
    }

    pub(super) fn require_sight(&self, host: &str) -> Result<()> {
        self.require(Duty::Manage)?;
        self.sees(host).then_some(()).ok_or_else(|| Failure::forbidden(format!("no access to vhost '{host}'")))
    }

    /// Without `monitoring`, only its own.
    pub(super) fn visible_connections(&self) -> impl Iterator<Item = ConnectionView> {
        let sees_all = self.has(Duty::Monitor);
        self.engine.connections().into_iter().filter(move |view| sees_all || view.user == self.who.name)
    }

    pub(super) fn find_exchange(&self, host: &str, name: &str) -> Result<ExchangeView> {
        let found = self.engine.exchanges(host)?.into_iter().find(|exchange| exchange.spec.name == name);
        found.ok_or_else(|| Failure::not_found(format!("no exchange '{name}' in vhost '{host}'")))
    }

    /// Call it once a change has been made.
    pub(super) fn audit(&self, action: &str, host: Option<&str>, object: &str) {
        self.audit.change(&self.who, &self.peer, action, host, object);
    }
}
