//! A look inside a message, for whatever routes or selects by its properties.

use std::cell::OnceCell;

use crate::{Message, Properties};

/// Decodes the message's properties at most once, and only if something asks.
#[derive(Debug)]
pub struct Probe<'a> {
    pub message: &'a Message,
    /// Of the message in the queue that is asking. Before it reaches one, there are none.
    pub attempts: u32,
    pub redelivered: bool,
    properties: OnceCell<Properties>,
}

impl<'a> Probe<'a> {
    pub fn new(message: &'a Message) -> Self {
        Self { message, attempts: 0, redelivered: false, properties: OnceCell::new() }
    }

    pub fn properties(&self) -> &Properties {
        self.properties.get_or_init(|| self.message.properties())
    }
}
