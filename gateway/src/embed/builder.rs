//! Starts a broker from code.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Authenticator, Interceptor, authenticator, interceptor};
use crate::login::Method;
use crate::{Broker, Config, Error, ListenAddress, Listener};

/// From [`Broker::builder`]. Unless it is told otherwise, the broker opens no port and writes no file.
#[must_use]
pub struct BrokerBuilder {
    config: Config,
    hooks: Hooks,
}

#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) authenticator: Option<Arc<dyn Method>>,
    pub(crate) interceptors: Vec<Arc<dyn crossdock_engine::Interceptor>>,
}

impl BrokerBuilder {
    pub(crate) fn new() -> Self {
        Self { config: Config::self_contained(), hooks: Hooks::default() }
    }

    /// Keeps durable queues and persistent messages in a journal in this folder, which is made if it is missing. If
    /// the settings name an SQL store, that stays, and the folder takes its temporary files.
    pub fn data_dir(self, folder: impl Into<PathBuf>) -> Self {
        self.configure(|config| config.with_durable_store().with_data_dir(folder))
    }

    /// Opens a port. [`Broker::address`] tells which, if the system was left to choose.
    pub fn listener(self, listener: Listener, address: impl Into<ListenAddress>) -> Self {
        self.configure(|config| config.with_listener(listener, address.into()))
    }

    /// Changes the settings, or replaces them all with those of a file, where a port that is not named has its default.
    pub fn configure(self, change: impl FnOnce(Config) -> Config) -> Self {
        Self { config: change(self.config), ..self }
    }

    /// Checks logins with this, in place of admitting `guest`. Users and logins in the settings come first.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.hooks.authenticator = Some(Arc::new(authenticator::Adapter(authenticator)));
        self
    }

    /// Adds an interceptor. They are called in the order that they were added, until one refuses.
    pub fn interceptor(mut self, interceptor: impl Interceptor) -> Self {
        self.hooks.interceptors.push(Arc::new(interceptor::Adapter(interceptor)));
        self
    }

    /// Recovers the store, opens the ports, and serves on the current Tokio runtime and a few threads of its own.
    pub async fn start(self) -> Result<Broker, Error> {
        Broker::start_with(self.config, self.hooks).await
    }
}

impl fmt::Debug for BrokerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BrokerBuilder").field("config", &self.config).finish_non_exhaustive()
    }
}
