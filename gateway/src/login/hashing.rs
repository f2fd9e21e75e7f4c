//! Password hashes: Argon2id for new ones, and RabbitMQ's salted SHA-2 for those that are imported.
//!
//! Argon2 is meant to be costly, so it runs on blocking threads, only a few at once, and with bounded parameters.

use std::sync::LazyLock;
use std::thread::available_parallelism;

use argon2::{Algorithm, Argon2, Params, PasswordHasher, PasswordVerifier};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use crossdock_engine::access::PasswordHash;
use sha2::{Digest, Sha256, Sha512};
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::spawn_blocking;

const ARGON2: &str = "argon2";
const SHA256: &str = "rabbit_password_hashing_sha256";
const SHA512: &str = "rabbit_password_hashing_sha512";
const SALT_BYTES: usize = 4;
const MAX_MEMORY_KIB: u32 = 256 * 1024;
const MAX_PASSES: u32 = 10;

/// For the whole process, since that is whose cores and memory they take.
static TURNS: LazyLock<Semaphore> =
    LazyLock::new(|| Semaphore::new(available_parallelism().map_or(1, |cores| (cores.get() / 2).clamp(1, 4))));

/// Hashes a password with Argon2id and a fresh salt, for a user's `password-hash`.
///
/// It blocks for some tens of milliseconds.
pub fn hash_password_blocking(password: &str) -> String {
    argon2(password.as_bytes()).text
}

/// With Argon2, away from the threads that carry traffic.
pub(crate) async fn hash_password(password: &str) -> PasswordHash {
    let password = password.to_owned();
    Turn::wait().await.run(move || argon2(password.as_bytes())).await
}

/// Takes as long as verifying a password.
pub(super) async fn decoy() {
    hash_password("").await;
}

pub(super) fn argon2(password: &[u8]) -> PasswordHash {
    let hash = Argon2::default().hash_password(password).expect("the parameters are the defaults");
    PasswordHash { algorithm: ARGON2.into(), text: hash.to_string() }
}

/// For a hash that is imported. Without an algorithm, it is told from the text.
pub(crate) fn read_hash(algorithm: Option<&str>, text: &str) -> Result<PasswordHash, String> {
    if let Some(other) = algorithm.filter(|name| ![ARGON2, SHA256, SHA512].contains(name)) {
        return Err(format!("the hashing algorithm {other:?} is not supported; use {ARGON2}, {SHA256} or {SHA512}"));
    }
    let found = match BASE64_STANDARD.decode(text).map(|bytes| bytes.len().saturating_sub(SALT_BYTES)) {
        _ if text.starts_with("$argon2") => read_argon2(text).map(|_| ARGON2)?,
        Ok(32) => SHA256,
        Ok(64) => SHA512,
        _ => {
            return Err("the hash is neither Argon2 nor RabbitMQ's salted SHA-256 or SHA-512; \
                        make one with `crossdock users hash`"
                .into());
        }
    };
    match algorithm {
        Some(claimed) if claimed != found => Err(format!("the hash is said to be {claimed}, but is {found}")),
        _ => Ok(PasswordHash { algorithm: found.into(), text: text.into() }),
    }
}

fn read_argon2(text: &str) -> Result<argon2::PasswordHash, String> {
    let damaged = || "the Argon2 hash is damaged or cut short".to_owned();
    let hash = argon2::PasswordHash::new(text).ok().filter(|hash| hash.hash.is_some()).ok_or_else(damaged)?;
    hash.algorithm.as_str().parse::<Algorithm>().map_err(|_| damaged())?;
    // Looked at first, because `Params` multiplies it unchecked.
    let has_few_lanes = hash.params.get_decimal("p").is_none_or(|lanes| lanes <= 255);
    let params = has_few_lanes.then(|| Params::try_from(&hash).ok()).flatten().ok_or_else(damaged)?;
    if params.m_cost() > MAX_MEMORY_KIB || params.t_cost() > MAX_PASSES {
        return Err(format!("the Argon2 hash costs too much; keep to m={MAX_MEMORY_KIB} and t={MAX_PASSES}"));
    }
    Ok(hash)
}

/// The right to compute one hash.
pub(super) struct Turn(SemaphorePermit<'static>);

impl Turn {
    pub(super) async fn wait() -> Self {
        Self(TURNS.acquire().await.expect("it is never closed"))
    }

    pub(super) async fn verify(self, hash: &PasswordHash, password: &[u8]) -> bool {
        let (hash, password) = (hash.clone(), password.to_vec());
        self.run(move || verify(&hash, &password)).await
    }

    /// The turn goes with the work, which a client that hangs up cannot stop.
    async fn run<T: Send + 'static>(self, work: impl FnOnce() -> T + Send + 'static) -> T {
        let done = spawn_blocking(move || (work(), self.0).0).await;
        match done.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down.
            Err(Err(_)) => std::future::pending().await,
        }
    }
}

fn verify(hash: &PasswordHash, password: &[u8]) -> bool {
    let is_right = match hash.algorithm.as_str() {
        SHA256 => verify_salted::<Sha256>(&hash.text, password),
        SHA512 => verify_salted::<Sha512>(&hash.text, password),
        _ => return read_argon2(&hash.text).is_ok_and(|it| Argon2::default().verify_password(password, &it).is_ok()),
    };
    if !is_right {
        // As long as an unknown user takes.
        std::hint::black_box(argon2(password));
    }
    is_right
}

/// The text is the Base64 of a salt, and of the digest of that salt and the password.
fn verify_salted<D: Digest>(text: &str, password: &[u8]) -> bool {
    let bytes = BASE64_STANDARD.decode(text).unwrap_or_default();
    bytes.split_at_checked(SALT_BYTES).is_some_and(|(salt, expected)| {
        D::new().chain_update(salt).chain_update(password).finalize()[..].ct_eq(expected).into()
    })
}
