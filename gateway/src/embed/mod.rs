//! Running a broker inside an application.

mod authenticator;
mod builder;
mod interceptor;

pub use authenticator::{Authenticator, Login, User};
pub use builder::BrokerBuilder;
pub(crate) use builder::Hooks;
pub use interceptor::{Caller, Incoming, Interceptor, MessageView};

/// Why an [`Authenticator`] or an [`Interceptor`] says no. The client is told the text, and it is logged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl Refusal {
    /// A refusal for this reason.
    pub fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }
}
