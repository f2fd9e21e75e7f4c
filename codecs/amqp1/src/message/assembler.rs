//! Sorts a transfer's bytes into sections as they arrive, so that a large body is never in memory whole.

use crossdock_message::{BodyBuilder, Spool};
use crossdock_native::MAX_PROPERTIES_BYTES;

use super::Shape;
use crate::encoding::descriptor::*;
use crate::encoding::{Item, Malformed, Outline, code};
use crate::fault::{Condition, Fault};

/// A map or a list up to this size is also converted for other protocols. It is then kept twice.
const MAX_CONVERTED_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub(crate) struct Assembler {
    parts: Assembled,
    /// The start of a section, until enough of it is there.
    pending: Vec<u8>,
    /// What is still to come of a body section.
    body_left: usize,
    last_section: u64,
    /// Where the body's section starts among the properties, if it is kept there.
    kept_from: Option<usize>,
    /// Of all sections but the body's.
    properties_len: usize,
}

#[derive(Default)]
pub(crate) struct Assembled {
    pub(super) shape: Shape,
    pub(super) is_durable: bool,
    pub(super) priority: Option<u8>,
    pub(super) lifetime_millis: Option<u32>,
    /// With a first byte for the shape.
    pub(super) stored: Vec<u8>,
    pub(super) body: BodyBuilder,
}

impl Assembler {
    /// The size of its body, with what has been announced and is yet to come.
    pub(crate) fn body_len(&self) -> usize {
        self.parts.body.len() + self.body_left + self.kept_from.map_or(0, |from| self.parts.stored.len() - from)
    }

    /// About the memory that it takes, if no more than `most_of_body` of its body stays there.
    pub(crate) fn weight(&self, most_of_body: usize) -> usize {
        self.pending.len() + self.parts.stored.len() + self.parts.body.len().min(most_of_body)
    }

    #[inline]
    pub(crate) fn feed(&mut self, bytes: &[u8], spool: Option<&dyn Spool>) -> Result<(), Fault> {
        if self.pending.is_empty() {
            let rest = self.take_sections(bytes)?;
            self.pending.extend_from_slice(rest);
        } else {
            let mut pending = std::mem::take(&mut self.pending);
            pending.extend_from_slice(bytes);
            let used = pending.len() - self.take_sections(&pending)?.len();
            pending.drain(..used);
            self.pending = pending;
        }
        self.parts.body.spool_if_large(spool);
        Ok(())
    }

    pub(crate) fn finish(mut self) -> Result<Assembled, Fault> {
        if self.body_left > 0 || !self.pending.is_empty() {
            return Err(Malformed::Truncated.into());
        }
        let shape = self.parts.shape as u8;
        self.stored()[0] = shape;
        Ok(self.parts)
    }

    fn stored(&mut self) -> &mut Vec<u8> {
        if self.parts.stored.is_empty() {
            self.parts.stored.reserve(256);
            self.parts.stored.push(0);
        }
        &mut self.parts.stored
    }

    /// Gives what it cannot use yet.
    fn take_sections<'a>(&mut self, mut rest: &'a [u8]) -> Result<&'a [u8], Fault> {
        loop {
            let piece;
            (piece, rest) = rest.split_at(rest.len().min(self.body_left));
            self.parts.body.copy(piece);
            self.body_left -= piece.len();
            let outline = match Outline::of(rest) {
                Err(Malformed::Truncated) if rest.len() <= MAX_PROPERTIES_BYTES => return Ok(rest),
                outline => outline?,
            };
            let section = outline.descriptor.filter(|code| (HEADER..=FOOTER).contains(code));
            let section = section.ok_or(Malformed::Not("a section of a message"))?;
            let (is_body, len) = ((DATA..=VALUE).contains(&section), outline.front_len + outline.content_len);
            let repeats = section == self.last_section && matches!(section, DATA | SEQUENCE);
            if !repeats && (section <= self.last_section || (is_body && self.last_section >= DATA)) {
                return Err(Condition::DECODE_ERROR.because("a message's sections are out of order"));
            }
            let shape = is_body.then(|| shape_of(section, outline, repeats)).transpose()?.unwrap_or_default();
            if shape != Shape::Kept {
                self.begin_body(shape, &rest[..outline.front_len]);
                (self.body_left, rest) = (outline.content_len, &rest[outline.front_len..]);
            } else if !is_body && self.properties_len + len > MAX_PROPERTIES_BYTES {
                let cause = format!("a message's properties and annotations may take {MAX_PROPERTIES_BYTES} bytes");
                return Err(Condition::LIMIT_EXCEEDED.because(cause));
            } else if rest.len() < len {
                return Ok(rest);
            } else {
                self.keep(section, Item::take(&mut rest)?, is_body)?;
            }
            self.last_section = section;
        }
    }

    fn begin_body(&mut self, shape: Shape, front: &[u8]) {
        self.parts.shape = shape;
        if let Some(from) = self.kept_from.take() {
            self.parts.body.copy(&self.parts.stored[from..]);
            self.parts.stored.truncate(from);
        }
        if shape == Shape::Opaque {
            self.parts.body.copy(front);
        }
    }

    fn keep(&mut self, section: u64, item: Item<'_>, is_body: bool) -> Result<(), Fault> {
        if section == HEADER {
            let [durable, priority, lifetime] = item.first()?;
            (self.parts.is_durable, self.parts.priority) = (durable.flag()?, priority.number()?);
            self.parts.lifetime_millis = lifetime.number()?;
        } else if is_body {
            self.kept_from = Some(self.stored().len());
        } else {
            item.check()?;
        }
        self.properties_len += if is_body { 0 } else { item.whole.len() };
        if section > DELIVERY_ANNOTATIONS {
            self.stored().extend_from_slice(item.whole);
        }
        Ok(())
    }
}

fn shape_of(section: u64, outline: Outline, repeats: bool) -> Result<Shape, Malformed> {
    let is_plain = outline.descriptors == 1;
    Ok(match section {
        DATA if is_plain && (outline.is(code::BINARY) || outline.code == code::NULL) => Shape::Data,
        DATA => return Err(Malformed::Not("binary, in a data section")),
        VALUE if is_plain && outline.is(code::STRING) => Shape::String,
        VALUE if is_plain && outline.is(code::BINARY) => Shape::Binary,
        _ if repeats || outline.front_len + outline.content_len > MAX_CONVERTED_BYTES => Shape::Opaque,
        _ => Shape::Kept,
    })
}
