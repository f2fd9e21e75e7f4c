//! The property list of class `basic`: two bytes of flags, then the fields that they name.
//!
//! Fields stay encoded, so a list that is taken apart and put together again keeps every byte that was not changed.

use bytes::BufMut;

use crate::reader::{Malformed, Reader};
use crate::table::Entries;

/// In the order of the flags, from the highest bit down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

impl Property {
    const ALL: [Self; 14] = [
        Self::ContentType,
        Self::ContentEncoding,
        Self::Headers,
        Self::DeliveryMode,
        Self::Priority,
        Self::CorrelationId,
        Self::ReplyTo,
        Self::Expiration,
        Self::MessageId,
        Self::Timestamp,
        Self::Type,
        Self::UserId,
        Self::AppId,
        Self::ClusterId,
    ];

    fn flag(self) -> u16 {
        0x8000 >> self as u16
    }
}

/// The value of [`Property::DeliveryMode`] for a persistent message.
pub(crate) const PERSISTENT: u8 = 2;

/// Shows `visitor` each field that is present, without any length in front of it.
#[inline(always)]
pub(crate) fn visit<'a, E: From<Malformed>>(
    encoded: &'a [u8],
    mut visitor: impl FnMut(Property, &'a [u8]) -> Result<(), E>,
) -> Result<(), E> {
    let mut reader = Reader::new(encoded);
    let mut flags = reader.u16()?;
    while flags != 0 {
        let property = *Property::ALL.get(flags.leading_zeros() as usize).ok_or(Malformed::UnknownProperty)?;
        flags &= !property.flag();
        let value = match property {
            Property::Headers => reader.long(),
            Property::DeliveryMode | Property::Priority => reader.bytes(1),
            Property::Timestamp => reader.bytes(8),
            _ => reader.short(),
        };
        visitor(property, value?)?;
    }
    Ok(reader.finish()?)
}

/// A property list taken apart, to be read or edited.
#[derive(Debug, Default)]
pub(crate) struct PropertyList<'a>([Option<&'a [u8]>; Property::ALL.len()]);

impl<'a> PropertyList<'a> {
    /// For a list that was checked on entry. Of any other, it keeps the fields before the fault.
    pub(crate) fn split(encoded: &'a [u8]) -> Self {
        let mut list = Self::default();
        let _: Result<(), Malformed> = visit(encoded, |property, value| {
            list.set(property, Some(value));
            Ok(())
        });
        list
    }

    pub(crate) fn get(&self, property: Property) -> Option<&'a [u8]> {
        self.0[property as usize]
    }

    /// The value must fit the property's type.
    pub(crate) fn set(&mut self, property: Property, value: Option<&'a [u8]>) {
        self.0[property as usize] = value;
    }

    /// The inside of the header table, less the entries whose names are `unwanted`.
    pub(crate) fn headers_without(&self, unwanted: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let headers = self.get(Property::Headers).unwrap_or_default();
        let mut kept = Vec::with_capacity(headers.len());
        for entry in Entries::new(headers).flatten().filter(|entry| !unwanted(entry.name)) {
            kept.put_slice(entry.encoded);
        }
        kept
    }

    pub(crate) fn join(&self) -> Vec<u8> {
        let present = || Property::ALL.into_iter().filter_map(|property| Some((property, self.get(property)?)));
        let mut out = Vec::with_capacity(2 + present().map(|(_, value)| 4 + value.len()).sum::<usize>());
        out.put_u16(present().map(|(property, _)| property.flag()).sum());
        for (property, value) in present() {
            match property {
                Property::Headers => out.put_u32(value.len() as u32),
                Property::DeliveryMode | Property::Priority | Property::Timestamp => {}
                _ => out.put_u8(value.len() as u8),
            }
            out.put_slice(value);
        }
        out
    }
}
