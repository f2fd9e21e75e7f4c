//! Why a broker did not start, or stopped.

use std::io;
use std::net::SocketAddr;

use crate::{ConfigError, Listener};

/// Why a broker did not start, or stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings have a mistake.
    #[error(transparent)]
    Config(#[from] ConfigError),

    /// A port could not be opened.
    #[error("cannot listen for {listener} on {address}: {source}; free the port or choose another with --{listener}")]
    #[non_exhaustive]
    Listen {
        /// What the port was for.
        listener: Listener,
        /// The address that was asked for.
        address: SocketAddr,
        /// The system's reason.
        source: io::Error,
    },

    /// The store could not be opened, or could no longer make data durable.
    #[error(transparent)]
    Store(Box<dyn std::error::Error + Send + Sync>),

    /// A cluster's node could not be reached, or did not answer. An order may still have taken effect.
    #[error("{cause}")]
    #[non_exhaustive]
    Unreachable {
        /// What went wrong, in words.
        cause: String,
    },

    /// A cluster's node has another secret, or another name, than the settings give.
    #[error("{cause}")]
    #[non_exhaustive]
    Denied {
        /// What went wrong, in words.
        cause: String,
    },

    /// A cluster has refused an order, or has not carried it out in time.
    #[error("{cause}")]
    #[non_exhaustive]
    Cluster {
        /// What went wrong, in words.
        cause: String,
    },

    /// Something that the broker cannot do without has failed.
    #[error("{0}")]
    Internal(String),
}

pub(crate) fn internal(cause: impl ToString) -> Error {
    Error::Internal(cause.to_string())
}
