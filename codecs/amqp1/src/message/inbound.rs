//! Makes the broker's message of one that has arrived.

use std::time::Duration;

use crossdock_message::{Annotations, BodyBuilder, BodyKind, Directive, MAX_NAME_BYTES, Message, Timestamp, Value};

use super::*;
use crate::address::Kind;
use crate::encoding::code;
use crate::fault::{Condition, Fault};

type Result<T> = std::result::Result<T, Fault>;

/// A message that is yet to be given its route.
pub(crate) struct Inbound(Assembled);

impl Inbound {
    pub(crate) fn new(parts: Assembled) -> Self {
        Self(parts)
    }

    /// For the anonymous relay.
    pub(crate) fn address(&self) -> Result<Option<(&str, Kind)>> {
        let sections = Sections::of(&self.0.stored)?;
        let mut kind = Kind::Queue;
        for entry in sections.annotations.entries()? {
            let (name, value) = entry?;
            if name.content == DESTINATION_KIND.as_bytes() {
                kind = Kind::numbered(value.to_value()?.as_integer());
            }
        }
        Ok(sections.properties.first::<{ field::COUNT }>()?[field::TO].text()?.map(|address| (address, kind)))
    }

    /// For a transaction's coordinator: the described value that is its body.
    pub(crate) fn order(&self) -> Result<Item<'_>> {
        let section = Sections::of(&self.0.stored)?.body;
        // Past the section's own descriptor.
        let mut rest = section.whole.get(1..).unwrap_or_default();
        Item::take(&mut rest)?;
        Ok(Item::take(&mut rest)?)
    }

    pub(crate) fn into_message(self, mut annotations: Annotations) -> Result<Message> {
        let Assembled { shape, is_durable, priority, lifetime_millis, stored, body } = self.0;
        let sections = Sections::of(&stored)?;
        (annotations.persistent, annotations.priority) = (is_durable, priority);
        if let Some(millis @ 1..) = lifetime_millis {
            annotations.extras_mut().time_to_live = Some(Duration::from_millis(millis.into()));
        }
        apply_properties(sections.properties, &mut annotations)?;
        apply_directives(&sections, &mut annotations)?;

        let (body, kind) = if shape == Shape::Kept { convert(sections.body) } else { (body, BodyKind::Bytes) };
        let message = Message::from_builder(annotations, FORMAT, &stored, body);
        let is_text = shape == Shape::String && message.body().is_text();
        Ok(message.with_body_kind(if is_text { BodyKind::Text } else { kind }))
    }
}

fn apply_properties(properties: Item<'_>, annotations: &mut Annotations) -> Result<()> {
    let fields = properties.first::<{ field::COUNT }>()?;
    if let Some(user) = fields[field::USER_ID].bytes()?.filter(|user| !user.is_empty()) {
        annotations.extras_mut().claimed_user = Some(String::from_utf8_lossy(user).into());
    }
    if let Value::Timestamp(time) = fields[field::EXPIRY_TIME].to_value()?
        && time > Timestamp::default()
    {
        annotations.extras_mut().expires_at = Some(time);
    }
    if !fields[field::GROUP_ID].is_null() {
        apply(GROUP, &fields[field::GROUP_ID].to_value()?, annotations)?;
        // JMS's sequence is signed, and -1 ends the group.
        let sequence = fields[field::GROUP_SEQUENCE].number::<u32>()?.unwrap_or(0);
        apply(GROUP_SEQUENCE, &Value::I32(sequence as i32), annotations)?;
    }
    Ok(())
}

fn apply_directives(sections: &Sections<'_>, annotations: &mut Annotations) -> Result<()> {
    let (mut applied, mut has_time, mut delay) = (Vec::new(), false, None);
    for entry in sections.application.entries()?.chain(sections.annotations.entries()?) {
        let (name, value) = entry?;
        if name.content.len() > MAX_NAME_BYTES {
            return Err(
                Condition::INVALID_FIELD.because(format_args!("a property's name is over {MAX_NAME_BYTES} bytes"))
            );
        } else if name.content == DELIVERY_TIME.as_bytes() {
            has_time = true;
            apply("x-delivery-time", &value.to_value()?, annotations)?;
        } else if name.content == DELIVERY_DELAY.as_bytes() {
            delay = Some(value.to_value()?);
        } else if let Some(directive) = Directive::named(name.content).filter(|it| !applied.contains(it)) {
            applied.push(directive);
            directive.apply(&value.to_value()?, annotations)?;
        }
    }
    // The time has the delay in it.
    delay.filter(|_| !has_time).map_or(Ok(()), |delay| apply("AMQ_SCHEDULED_DELAY", &delay, annotations))
}

fn apply(directive: &str, value: &Value, annotations: &mut Annotations) -> Result<()> {
    Ok(Directive::named(directive.as_bytes()).expect("the broker knows it").apply(value, annotations)?)
}

/// The body that other protocols get for a section that is kept. What they have no form for stays as it was written.
fn convert(section: Item<'_>) -> (BodyBuilder, BodyKind) {
    let (mut body, mut encoded) = (BodyBuilder::default(), Vec::new());
    let kind = match section.to_value() {
        Ok(Value::Null) => BodyKind::Bytes,
        Ok(value @ (Value::Table(_) | Value::List(_))) => {
            crossdock_native::encode_value(&value, &mut encoded);
            if section.is(code::MAP) { BodyKind::Map } else { BodyKind::Stream }
        }
        Ok(simple) if !matches!(simple, Value::Bytes(_)) => {
            encoded.extend_from_slice(crossdock_stomp::client_side::header_text(&simple).as_bytes());
            BodyKind::Text
        }
        _ => {
            encoded.extend_from_slice(section.whole);
            BodyKind::Bytes
        }
    };
    body.copy(&encoded);
    (body, kind)
}
