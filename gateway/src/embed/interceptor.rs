//! The application's own look at what clients send and receive.

use std::borrow::Cow;
use std::net::SocketAddr;
use std::ops::Deref;

use crossdock_message::{Directive, MAX_NAME_BYTES, Message, Value};

use super::Refusal;

/// Sees, and may refuse, what clients do over every protocol.
///
/// Its methods run on the client's connection, for each message: they must be quick, and must not block. What the
/// broker moves by itself, such as a dead letter, is not sent through it again.
pub trait Interceptor: Send + Sync + 'static {
    /// Called before a message is routed.
    fn on_send(&self, caller: Caller<'_>, message: &mut Incoming<'_>) -> Result<(), Refusal> {
        let _ = (caller, message);
        Ok(())
    }

    /// Called before a client consumes, browses or fetches from a queue. A wildcard passes a refused queue by.
    fn on_consume(&self, caller: Caller<'_>, queue: &str) -> Result<(), Refusal> {
        let _ = (caller, queue);
        Ok(())
    }

    /// Called as a message is handed to a client.
    fn on_deliver(&self, caller: Caller<'_>, queue: &str, message: &MessageView<'_>) {
        let _ = (caller, queue, message);
    }
}

/// A client that has logged in.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a>(&'a crossdock_engine::Caller);

impl<'a> Caller<'a> {
    /// The user's name.
    pub fn user(self) -> &'a str {
        &self.0.user
    }

    /// The virtual host that it is connected to.
    pub fn virtual_host(self) -> &'a str {
        &self.0.virtual_host
    }

    /// Its JMS client id, if it gave one.
    pub fn client_id(self) -> Option<&'a str> {
        self.0.client_id.as_deref()
    }

    /// Where it is, unless it is in this process.
    pub fn address(self) -> Option<SocketAddr> {
        self.0.peer.address
    }
}

/// A message, whichever protocol it came by.
#[derive(Debug)]
pub struct MessageView<'a>(&'a Message);

impl MessageView<'_> {
    /// Empty for a message that is sent straight to a queue. Topics are `amq.topic`.
    pub fn exchange(&self) -> &str {
        &self.0.annotations().exchange
    }

    /// The name of the queue or the topic, or the key for another exchange.
    pub fn routing_key(&self) -> &str {
        &self.0.annotations().routing_key
    }

    /// Further keys that it is routed by, from AMQP's `CC` and `BCC`.
    pub fn copy_keys(&self) -> impl Iterator<Item = &str> {
        self.0.annotations().routing_keys().skip(1).map(|key| key.as_str())
    }

    /// Whether it is to survive a restart.
    pub fn is_persistent(&self) -> bool {
        self.0.annotations().persistent
    }

    /// The length of the body, in bytes.
    pub fn size(&self) -> usize {
        self.0.body().len()
    }

    /// The body, unless it has gone to disk, as one over 1 MiB does where the broker has a disk. A large one is
    /// copied, since it is held in pieces.
    pub fn body(&self) -> Option<Cow<'_, [u8]>> {
        let body = self.0.body();
        body.extent().is_none().then(|| body.as_inline().map_or_else(|| body.to_vec().into(), Cow::Borrowed))
    }

    /// A header that is text, a number or a boolean, as text. Each call decodes the properties.
    pub fn header(&self, name: &str) -> Option<String> {
        match self.0.properties().headers.get(name)? {
            Value::String(text) | Value::Untyped(text) => Some(text.clone()),
            value => (value.as_float().is_some() || value.as_bool().is_some()).then(|| value.to_string()),
        }
    }
}

/// A message that has been sent and is not yet routed.
#[derive(Debug)]
pub struct Incoming<'a> {
    view: MessageView<'a>,
    added: Vec<(String, String)>,
}

impl Incoming<'_> {
    /// Adds or replaces a header when the interceptor returns. Later interceptors, selectors and consumers see it, and
    /// one such as `x-delay` or `JMSXGroupID` has its usual effect.
    pub fn set_header(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.added.push((name.into(), value.into()));
    }
}

impl<'a> Deref for Incoming<'a> {
    type Target = MessageView<'a>;

    fn deref(&self) -> &MessageView<'a> {
        &self.view
    }
}

pub(super) struct Adapter<I>(pub(super) I);

impl<I: Interceptor> crossdock_engine::Interceptor for Adapter<I> {
    fn on_send(&self, caller: &crossdock_engine::Caller, message: &mut Message) -> Result<(), String> {
        let mut incoming = Incoming { view: MessageView(message), added: Vec::new() };
        self.0.on_send(Caller(caller), &mut incoming).map_err(|refusal| refusal.0)?;
        for (name, value) in incoming.added {
            if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
                return Err(format!(
                    "an interceptor set a header whose name does not have 1 to {MAX_NAME_BYTES} bytes"
                ));
            }
            let (value, annotations) = (Value::String(value), message.annotations_mut());
            if let Some(directive) = Directive::named(name.as_bytes()) {
                directive.apply(&value, annotations).map_err(|error| format!("from an interceptor, {error}"))?;
            }
            annotations.extras_mut().added_headers.set(name, value);
        }
        Ok(())
    }

    fn on_consume(&self, caller: &crossdock_engine::Caller, queue: &str) -> Result<(), String> {
        self.0.on_consume(Caller(caller), queue).map_err(|refusal| refusal.0)
    }

    fn on_deliver(&self, caller: &crossdock_engine::Caller, queue: &str, message: &Message) {
        self.0.on_deliver(Caller(caller), queue, &MessageView(message));
    }
}
