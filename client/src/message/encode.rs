//! Turns a message into what the protocol carries.
//!
//! Anything that the broker could not decode is refused here, or it would be resent on every new connection.

use crossdock_message::{self as wire, Annotations, BodyBuilder, Directive, Name, Properties, SHARE_FROM};
use crossdock_native::{FORMAT, encode_properties};

use super::Message;
use crate::value::{check_encoded_size, check_table};
use crate::{Error, Result};

impl Message {
    #[inline(always)]
    pub(crate) fn encode(mut self, exchange: &Name, routing_key: &Name) -> Result<wire::Message> {
        let mut annotations = Annotations::new(exchange.clone(), routing_key.clone());
        (annotations.persistent, annotations.priority) = (self.persistent, self.priority);
        if self.time_to_live.is_some() {
            annotations.extras_mut().time_to_live = self.time_to_live;
        }
        let properties = match (self.properties.take(), &self.received) {
            (Some(properties), _) => encode(*properties, &mut annotations)?,
            (None, Some(received)) => encode(received.properties(), &mut annotations)?,
            (None, None) => Vec::new(),
        };
        let message = match &self.body {
            Some(large) if large.len() >= SHARE_FROM => {
                let mut body = BodyBuilder::default();
                body.share(large.clone());
                wire::Message::from_builder(annotations, FORMAT, &properties, body)
            }
            _ => wire::Message::new(annotations, FORMAT, &properties, self.as_bytes()),
        };
        Ok(if self.kind == wire::BodyKind::Bytes { message } else { message.with_body_kind(self.kind) })
    }
}

fn encode(mut properties: Properties, annotations: &mut Annotations) -> Result<Vec<u8>> {
    // A message that is passed on no longer comes from the user who first sent it.
    properties.user_id = None;
    check_table(&properties.headers, 0)?;
    for (name, value) in properties.headers.iter() {
        if let Some(directive) = Directive::named(name.as_bytes()) {
            directive.apply(value, annotations).map_err(Error::invalid)?;
        }
    }
    let mut encoded = Vec::new();
    encode_properties(&properties, &mut encoded);
    check_encoded_size("a message's properties", &encoded)?;
    Ok(encoded)
}
