//! Crossdock at an end of a bridge, through the native client.
//!
//! The client's own reconnection is turned off, so a break ends the session and the bridge hears of it.

mod source;
mod target;

use std::fmt;
use std::time::Duration;

use crossdock_client::{Client, ClientBuilder, Error, ErrorKind, Mode, Session};
use futures_util::future::BoxFuture;

use crate::address::Address;
use crate::{Abilities, Endpoint, Failure, Source, SourceOptions, Target, TargetOptions};
use source::CrossdockSource;
use target::CrossdockTarget;

/// A Crossdock broker that is reached by a client of the application's own making, such as one in the same process.
/// For one with a URL, see [`Remote`](crate::Remote).
pub struct CrossdockEndpoint {
    description: String,
    addresses: Vec<String>,
    client: Box<dyn Fn() -> ClientBuilder + Send + Sync>,
}

pub(crate) fn endpoint(address: Address) -> CrossdockEndpoint {
    let mut client = Client::builder().url(format!("{}://{}", address.scheme, address.authority()));
    if let Some(user) = &address.user {
        client = client.credentials(user, address.password.as_deref().unwrap_or_default());
    }
    if let Some(host) = &address.virtual_host {
        client = client.virtual_host(host);
    }
    if let Some(path) = &address.ca_file {
        client = client.trust_pem_file(path);
    }
    if let Some((chain, key)) = &address.client_certificate {
        client = client.client_certificate_files(chain, key);
    }
    CrossdockEndpoint::new(address.to_string(), vec![address.place()], move || client.clone())
}

impl CrossdockEndpoint {
    /// `client` is called for each connection. See [`Endpoint::describe`] and [`Endpoint::addresses`] for the rest.
    pub fn new(
        description: impl Into<String>,
        addresses: Vec<String>,
        client: impl Fn() -> ClientBuilder + Send + Sync + 'static,
    ) -> Self {
        Self { description: description.into(), addresses, client: Box::new(client) }
    }

    async fn connect(&self, client_id: Option<&str>) -> Result<Session, Error> {
        let builder = (self.client)().reconnect_limit(Duration::ZERO).spare_sessions(0);
        client_id.into_iter().fold(builder, ClientBuilder::client_id).connect().await?.session(Mode::Client).await
    }
}

impl Endpoint for CrossdockEndpoint {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn addresses(&self) -> Vec<String> {
        self.addresses.clone()
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            selects: true,
            subscribes_durably: true,
            detects_duplicates: true,
            // Duplicate ids do the same without stopping for a commit.
            transacts: false,
            schedules: true,
            releases: true,
        }
    }

    fn open_source(&self, options: SourceOptions) -> BoxFuture<'_, Result<Box<dyn Source>, Failure>> {
        Box::pin(async move {
            let session = self.connect(options.client_id.as_deref()).await.map_err(opening_failure)?;
            Ok(Box::new(CrossdockSource::open(session, &options).await.map_err(opening_failure)?) as _)
        })
    }

    fn open_target(
        &self,
        TargetOptions { destination }: TargetOptions,
    ) -> BoxFuture<'_, Result<Box<dyn Target>, Failure>> {
        Box::pin(async move {
            let session = self.connect(None).await.map_err(opening_failure)?;
            Ok(Box::new(CrossdockTarget::open(session, &destination).await.map_err(opening_failure)?) as _)
        })
    }
}

impl fmt::Debug for CrossdockEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("CrossdockEndpoint").field(&self.description).finish()
    }
}

/// A refused login or a missing exchange can be mended at the broker, so only a malformed setting is final.
fn opening_failure(error: Error) -> Failure {
    let cause = error.to_string();
    match (error.kind(), cause.split_once(" (see `ClientBuilder")) {
        (ErrorKind::InvalidArgument, _) => Failure::Unusable(cause),
        // The client's advice names its methods, which an operator cannot call.
        (ErrorKind::Tls, Some((fault, _))) => {
            Failure::Outage(format!("{fault} (see `ca-file` and `client-certificate`)"))
        }
        _ => Failure::Outage(cause),
    }
}

fn outage(error: Error) -> Failure {
    Failure::Outage(error.to_string())
}
