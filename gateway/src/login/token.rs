//! Logs in a client whose password is a JSON Web Token. The user name beside it counts for nothing.
//!
//! The settings fix the algorithms and the keys: a token only chooses among them.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use crossdock_engine::access::Principal;
use crossdock_message::{Name, Timestamp};
use futures_util::future::BoxFuture;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Header, Validation};
use serde_json::Value;

use super::accounts::vouched;
use super::provider::{Key, Provider};
use super::{Attempt, Denial, Method, Outcome};
use crate::ConfigError;
use crate::config::{Given, JwtSettings, KeySource};

/// RFC 7518, section 3.2.
const SHORTEST_SECRET: usize = 32;

pub(super) struct Tokens {
    settings: JwtSettings,
    keys: Keys,
}

enum Keys {
    Fixed(Arc<[Key]>),
    Fetched(Arc<Provider>),
}

impl Tokens {
    pub(super) fn new(settings: &JwtSettings) -> Result<Self, ConfigError> {
        let fixed = |key| Keys::Fixed(Arc::new([Key { id: None, key }]));
        let keys = match &settings.keys {
            KeySource::Secret(given) => match given.read()? {
                secret if secret.len() >= SHORTEST_SECRET => fixed(
                    DecodingKey::from_secret(secret.as_bytes()).map_err(|error| given.mistake(error.to_string()))?,
                ),
                _ => return Err(given.mistake(format!("the secret must have {SHORTEST_SECRET} bytes or more"))),
            },
            KeySource::File(file) => fixed(read_public_key(file, &settings.algorithms)?),
            KeySource::Provider(provider) => Keys::Fetched(Arc::new(Provider::new(provider, &settings.issuer)?)),
        };
        Ok(Self { settings: settings.clone(), keys })
    }

    async fn log_in(&self, attempt: &Attempt) -> Outcome {
        let Some((token, header)) = attempt.user_and_password().and_then(|(_, password)| read_token(password)) else {
            return Ok(None);
        };
        if !self.settings.algorithms.contains(&header.alg) {
            return Err(Denial::wrong(format!("the token's algorithm, {:?}, is not allowed", header.alg)));
        }
        let keys = match &self.keys {
            Keys::Fixed(keys) => Some(Arc::clone(keys)),
            Keys::Fetched(provider) => provider.keys_for(header.kid.as_deref()).await,
        };
        let keys = keys.ok_or_else(|| Denial::blameless("the issuer's keys cannot be fetched; try again later"))?;
        let claims = self.verify(token, &header, &keys).map_err(|fault| Denial::wrong(format!("the token {fault}")))?;
        self.principal(attempt, &claims).map(Some)
    }

    fn verify(&self, token: &str, header: &Header, keys: &[Key]) -> Result<Value, String> {
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_audience(&[&self.settings.audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = self.settings.leeway.as_secs();
        for Key { key, .. } in keys.iter().filter(|key| key.may_be(header.kid.as_deref())) {
            let error = match jsonwebtoken::decode::<Value>(token, key, &validation) {
                Ok(verified) => return Ok(verified.claims),
                Err(error) => error,
            };
            return Err(match error.kind() {
                ErrorKind::ExpiredSignature => "has expired".into(),
                ErrorKind::ImmatureSignature => "is not valid yet".into(),
                ErrorKind::InvalidIssuer => "is from another issuer".into(),
                ErrorKind::InvalidAudience => "is for another audience".into(),
                ErrorKind::MissingRequiredClaim(claim) => format!("has no `{claim}`"),
                _ => continue,
            });
        }
        Err("is malformed, or not signed with a key of the issuer's".into())
    }

    fn principal(&self, attempt: &Attempt, claims: &Value) -> Result<Principal, Denial> {
        let JwtSettings { name_claim, roles_claim, virtual_hosts, leeway, .. } = &self.settings;
        let name = claim(claims, name_claim).and_then(Value::as_str);
        let name = name.ok_or_else(|| Denial::wrong(format!("the token has no `{name_claim}`")))?;
        let roles: Vec<Name> = match claim(claims, roles_claim) {
            Some(Value::Array(roles)) => roles.iter().filter_map(Value::as_str).map(Name::from).collect(),
            Some(Value::String(scope)) => scope.split_whitespace().map(Name::from).collect(),
            _ => Vec::new(),
        };
        let expiry_secs = claims["exp"].as_f64().unwrap_or_default() + leeway.as_secs_f64();
        let expires_at = Some(Timestamp::from_millis((expiry_secs * 1000.0) as u64));
        Ok(Principal { expires_at, ..vouched(attempt, name, &roles, virtual_hosts)? })
    }
}

impl Method for Tokens {
    fn name(&self) -> &'static str {
        "jwt"
    }

    fn judge<'a>(&'a self, attempt: &'a Attempt) -> BoxFuture<'a, Outcome> {
        Box::pin(self.log_in(attempt))
    }
}

fn read_token(password: &[u8]) -> Option<(&str, Header)> {
    let token = str::from_utf8(password).ok()?;
    Some((token, jsonwebtoken::decode_header(token).ok()?))
}

/// By its whole name, which may be a URL, or else by a path such as `realm_access.roles`.
fn claim<'a>(claims: &'a Value, name: &str) -> Option<&'a Value> {
    claims.get(name).or_else(|| name.split('.').try_fold(claims, |inner, step| inner.get(step)))
}

fn read_public_key(file: &Given<PathBuf>, algorithms: &[Algorithm]) -> Result<DecodingKey, ConfigError> {
    let path = file.value.display();
    let text = fs::read_to_string(&file.value).map_err(|error| file.mistake(format!("cannot read {path}: {error}")))?;
    let read = |algorithm: &Algorithm| {
        let key = match algorithm {
            Algorithm::ES256 | Algorithm::ES384 => DecodingKey::from_ec_pem(text.as_bytes()),
            Algorithm::EdDSA => DecodingKey::from_ed_pem(text.as_bytes()),
            _ => DecodingKey::from_rsa_pem(text.as_bytes()),
        };
        let unfit = || file.mistake(format!("{path} holds no PEM public key for {algorithm:?}; check `algorithms`"));
        key.ok().filter(|_| text.contains("PUBLIC KEY-----")).ok_or_else(unfit)
    };
    algorithms.iter().try_for_each(|algorithm| read(algorithm).map(drop))?;
    read(&algorithms[0])
}
