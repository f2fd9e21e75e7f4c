//! Failures that several commands share. They start with RabbitMQ's words, because clients match on those.

use std::fmt;

use crossdock_message::MAX_NAME_BYTES;
use crossdock_session::{Error, ErrorKind};

/// A queue or an exchange, as an error names it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    kind: &'static str,
    name: &'a str,
    host: &'a str,
}

impl<'a> Subject<'a> {
    pub(crate) fn queue(name: &'a str, host: &'a str) -> Self {
        Self { kind: "queue", name, host }
    }

    pub(crate) fn exchange(name: &'a str, host: &'a str) -> Self {
        Self { kind: "exchange", name, host }
    }

    pub(crate) fn not_found(self) -> Error {
        Error::new(ErrorKind::NotFound, format!("no {self}"))
    }

    pub(crate) fn invalid_argument(self, name: &str, problem: impl fmt::Display) -> Error {
        Error::new(ErrorKind::InvalidArgument, format!("invalid arg '{name}' for {self}: {problem}"))
    }

    /// Fails unless a declaration repeats what is there.
    pub(crate) fn check_same<T: PartialEq + fmt::Display>(
        self,
        name: &str,
        received: Option<T>,
        current: Option<T>,
    ) -> Result<(), Error> {
        if received == current {
            return Ok(());
        }
        let show = |value: Option<T>| value.map_or("none".to_owned(), |value| format!("'{value}'"));
        let (received, current) = (show(received), show(current));
        let cause = format!("inequivalent arg '{name}' for {self}: received {received} but current is {current}");
        Err(Error::new(ErrorKind::Conflict, cause))
    }

    pub(crate) fn check_not_reserved(self) -> Result<(), Error> {
        if !self.name.starts_with("amq.") {
            return Ok(());
        }
        let cause = format!("{} name '{}' contains reserved prefix 'amq.*'", self.kind, self.name);
        Err(Error::new(ErrorKind::AccessRefused, cause))
    }
}

impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} '{}' in vhost '{}'", self.kind, self.name, self.host)
    }
}

pub(crate) fn check_name_length(what: &str, name: &str) -> Result<(), Error> {
    if name.len() <= MAX_NAME_BYTES {
        return Ok(());
    }
    let cause = format!("the {what} has {} bytes; the limit is {MAX_NAME_BYTES}", name.len());
    Err(Error::new(ErrorKind::InvalidArgument, cause))
}

pub(crate) fn out_of_order(cause: &str) -> Error {
    Error::new(ErrorKind::OutOfOrder, cause)
}
