//! A message's sections (section 3.2), and their place in the broker's message.
//!
//! The stored properties are a [`Shape`] and then the producer's sections as it wrote them, without the header, the
//! delivery annotations and the body. So an AMQP 1.0 consumer gets the same bytes, and others get the plain body.

mod assembler;
mod format;
mod ids;
mod inbound;
mod outbound;

pub(crate) use assembler::{Assembled, Assembler};
pub use format::FORMAT;
pub(crate) use inbound::Inbound;
pub(crate) use outbound::Payload;

use crate::encoding::descriptor::*;
use crate::encoding::{Item, Result};
use crate::mapping::*;

/// How the body was written. Stores keep the number, so one is never changed or reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Shape {
    /// There is none, or its section is among the properties and the body is only a conversion of that.
    #[default]
    Kept = 0,
    /// Several such sections are joined.
    Data = 1,
    String = 2,
    Binary = 3,
    /// The body is the sections themselves.
    Opaque = 4,
}

/// The stored properties, taken apart. Each is null if it is missing.
#[derive(Clone, Copy)]
struct Sections<'a> {
    shape: Shape,
    annotations: Item<'a>,
    properties: Item<'a>,
    application: Item<'a>,
    body: Item<'a>,
    footer: Item<'a>,
}

impl<'a> Sections<'a> {
    fn of(stored: &'a [u8]) -> Result<Self> {
        let (number, mut rest) = stored.split_first().unwrap_or((&0, &[]));
        let shape =
            [Shape::Data, Shape::String, Shape::Binary, Shape::Opaque].into_iter().find(|it| *it as u8 == *number);
        let [annotations, properties, application, body, footer] = [Item { whole: &[], ..Item::NULL }; 5];
        let mut sections =
            Self { shape: shape.unwrap_or_default(), annotations, properties, application, body, footer };
        while !rest.is_empty() {
            let section = Item::take(&mut rest)?;
            *match section.descriptor {
                Some(MESSAGE_ANNOTATIONS) => &mut sections.annotations,
                Some(PROPERTIES) => &mut sections.properties,
                Some(APPLICATION_PROPERTIES) => &mut sections.application,
                Some(FOOTER) => &mut sections.footer,
                _ => &mut sections.body,
            } = section;
        }
        Ok(sections)
    }
}

/// The places of the properties section's fields.
mod field {
    pub(super) const MESSAGE_ID: usize = 0;
    pub(super) const USER_ID: usize = 1;
    pub(super) const TO: usize = 2;
    pub(super) const SUBJECT: usize = 3;
    pub(super) const REPLY_TO: usize = 4;
    pub(super) const CORRELATION_ID: usize = 5;
    pub(super) const CONTENT_TYPE: usize = 6;
    pub(super) const CONTENT_ENCODING: usize = 7;
    pub(super) const EXPIRY_TIME: usize = 8;
    pub(super) const CREATION_TIME: usize = 9;
    pub(super) const GROUP_ID: usize = 10;
    pub(super) const GROUP_SEQUENCE: usize = 11;
    pub(super) const COUNT: usize = 13;
}
