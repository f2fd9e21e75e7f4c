//! Fetches a token issuer's public keys, from a JWKS address or through OpenID discovery.
//!
//! Anyone can present a token with an unknown key, so fetches are one at a time, spaced out, and bounded in size.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::Jwk;
use parking_lot::RwLock;
use reqwest::redirect::Policy;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::ConfigError;
use crate::config::{ProviderSettings, is_loopback};

/// After this they are fetched again, so that a key that has been withdrawn stops working.
const KEYS_FRESH_FOR: Duration = Duration::from_secs(10 * 60);
const PATIENCE: Duration = Duration::from_secs(4);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_KEYS: usize = 64;

type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;

pub(super) struct Key {
    pub(super) id: Option<String>,
    pub(super) key: DecodingKey,
}

impl Key {
    pub(super) fn may_be(&self, wanted: Option<&str>) -> bool {
        self.id.as_deref().zip(wanted).is_none_or(|(id, wanted)| id == wanted)
    }
}

pub(super) struct Provider {
    settings: ProviderSettings,
    issuer: String,
    client: reqwest::Client,
    fetched: RwLock<Option<(Instant, Arc<[Key]>)>>,
    /// When the last fetch ended. Held throughout one.
    tried: Arc<Mutex<Option<Instant>>>,
}

/// Whoever can change the keys on their way can log in as anyone.
pub(crate) fn provider_url(text: &str) -> Result<Url, &'static str> {
    let is_safe = |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    Url::parse(text).ok().filter(is_safe).ok_or("keys must come from an https URL, or an http one on loopback")
}

impl Provider {
    pub(super) fn new(settings: &ProviderSettings, issuer: &str) -> Result<Self, ConfigError> {
        let tls = crate::tls::trusting(settings.ca_file.as_ref())?;
        let builder = reqwest::Client::builder().use_preconfigured_tls(tls).redirect(Policy::none());
        let builder = if is_loopback(&settings.url.value) { builder.no_proxy() } else { builder };
        let client = builder.pool_max_idle_per_host(0).build().map_err(|error| settings.url.mistake(error))?;
        let (fetched, tried) = Default::default();
        Ok(Self { settings: settings.clone(), issuer: issuer.to_owned(), client, fetched, tried })
    }

    /// While the issuer is down, these are the last that it gave. `None` if it has never given any.
    pub(super) async fn keys_for(self: &Arc<Self>, id: Option<&str>) -> Option<Arc<[Key]>> {
        let serve = |(since, keys): &(Instant, Arc<[Key]>)| {
            since.elapsed() < KEYS_FRESH_FOR && keys.iter().any(|key| key.may_be(id))
        };
        if !self.fetched.read().as_ref().is_some_and(serve) {
            self.refetch().await;
        }
        self.fetched.read().as_ref().map(|(_, keys)| Arc::clone(keys))
    }

    async fn refetch(self: &Arc<Self>) {
        let mut tried = Arc::clone(&self.tried).lock_owned().await;
        if tried.is_some_and(|time| time.elapsed() < self.settings.refetch_interval) {
            return;
        }
        let this = Arc::clone(self);
        // A task of its own, so that a client cannot cut it short by hanging up.
        let fetching = tokio::spawn(async move {
            match timeout(PATIENCE, this.fetch()).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(keys) => *this.fetched.write() = Some((Instant::now(), keys)),
                Err(error) => {
                    let causes = std::iter::successors(Some(&*error as &dyn Error), |error| (*error).source());
                    let cause = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
                    tracing::warn!(issuer = this.issuer, cause, "cannot fetch the issuer's keys");
                }
            }
            *tried = Some(Instant::now());
        });
        // It fails only if the runtime is shutting down.
        let _ = fetching.await;
    }

    async fn fetch(&self) -> Fallible<Arc<[Key]>> {
        let mut document = self.get(self.settings.url.value.clone()).await?;
        if self.settings.discovers {
            // OpenID Connect Discovery, section 4.3.
            if document["issuer"] != self.issuer {
                return Err(format!("its configuration names another issuer, {}", document["issuer"]).into());
            }
            let url = provider_url(document["jwks_uri"].as_str().ok_or("its configuration has no `jwks_uri`")?)?;
            if url.scheme() != "https" && self.settings.url.value.scheme() == "https" {
                return Err("its `jwks_uri` is not https".into());
            }
            document = self.get(url).await?;
        }
        let listed = document["keys"].as_array().ok_or("the answer has no `keys`")?;
        Ok(listed.iter().filter_map(signing_key).take(MAX_KEYS).collect())
    }

    async fn get(&self, url: Url) -> Fallible<Value> {
        let (mut response, mut body) = (self.client.get(url.clone()).send().await?, Vec::new());
        if !response.status().is_success() {
            return Err(format!("{} answers {}", url.path(), response.status()).into());
        }
        while let Some(chunk) = response.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_DOCUMENT_BYTES {
                return Err(format!("{} is over {MAX_DOCUMENT_BYTES} bytes", url.path()).into());
            }
        }
        Ok(serde_json::from_slice(&body)?)
    }
}

/// A set may also hold keys for encryption, and kinds that are unknown here.
fn signing_key(listed: &Value) -> Option<Key> {
    if listed.get("use").is_some_and(|purpose| purpose != "sig") || listed["kty"] == "oct" {
        return None;
    }
    let jwk: Jwk = serde_json::from_value(listed.clone()).ok()?;
    Some(Key { key: DecodingKey::from_jwk(&jwk).ok()?, id: jwk.common.key_id })
}
