//! What an operator may choose, where the brokers that STOMP's clients were written for disagree.

#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// A NACK without a `requeue` header dead-letters its message, as on ActiveMQ, rather than requeue it.
    pub nack_dead_letters: bool,
}
