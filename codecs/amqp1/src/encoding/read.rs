//! Finds values in bytes without copying them. Passing over one takes no recursion, however deep it is.

use crossdock_message::MAX_NESTING;

use super::code::*;
use super::descriptor;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("a value is cut short")]
    Truncated,
    #[error("a value is not {0}")]
    Not(&'static str),
    #[error("values nest more than {MAX_NESTING} deep")]
    TooDeep,
}

pub(crate) type Result<T> = std::result::Result<T, Malformed>;

/// What comes before a value's content, which need not have arrived.
#[derive(Clone, Copy)]
pub(crate) struct Outline {
    /// The outermost. One that is not known is `u64::MAX`.
    pub(crate) descriptor: Option<u64>,
    /// How many there are.
    pub(crate) descriptors: usize,
    pub(crate) code: u8,
    pub(crate) front_len: usize,
    pub(crate) content_len: usize,
}

impl Outline {
    #[inline]
    pub(crate) fn of(bytes: &[u8]) -> Result<Self> {
        let (mut rest, mut descriptor, mut descriptors) = (bytes, None, 0);
        let mut code = take(&mut rest, 1)?[0];
        while code == DESCRIBED {
            descriptors += 1;
            if descriptors > MAX_NESTING {
                return Err(Malformed::TooDeep);
            }
            descriptor.get_or_insert(take_descriptor(&mut rest)?);
            code = take(&mut rest, 1)?[0];
        }
        let content_len = take_size(&mut rest, code)?;
        Ok(Self { descriptor, descriptors, code, front_len: bytes.len() - rest.len(), content_len })
    }

    /// Whether it has that constructor, narrow or wide.
    pub(crate) fn is(self, narrow: u8) -> bool {
        self.code & !WIDE == narrow
    }
}

fn take_descriptor(rest: &mut &[u8]) -> Result<u64> {
    let code = take(rest, 1)?[0];
    let len = take_size(rest, code)?;
    match code {
        0x44 | 0x53 | 0x80 => Ok(unsigned(take(rest, len)?)),
        0xa3 | 0xb3 => Ok(descriptor::named(take(rest, len)?).unwrap_or(u64::MAX)),
        _ => Err(Malformed::Not("a descriptor")),
    }
}

#[inline]
fn take<'a>(rest: &mut &'a [u8], len: usize) -> Result<&'a [u8]> {
    rest.split_off(..len).ok_or(Malformed::Truncated)
}

/// What follows the constructor `code`, without its size.
#[inline]
pub fn take_content<'a>(rest: &mut &'a [u8], code: u8) -> Result<&'a [u8]> {
    take_size(rest, code).and_then(|len| take(rest, len))
}

#[inline]
fn take_size(rest: &mut &[u8], code: u8) -> Result<usize> {
    match code >> 4 {
        0x4 => Ok(0),
        width @ 0x5..=0x9 => Ok(1 << (width - 5)),
        0xa..=0xf => take_length(rest, code),
        _ => Err(Malformed::Not("of any type")),
    }
}

/// A size or a count, which is as wide as its constructor says.
#[inline]
pub fn take_length(rest: &mut &[u8], code: u8) -> Result<usize> {
    Ok(unsigned(take(rest, if code & WIDE == 0 { 1 } else { 4 })?) as usize)
}

#[inline]
pub fn unsigned(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

/// One value. Each of its readers gives `None` for null, and fails for another type.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    pub descriptor: Option<u64>,
    pub code: u8,
    pub content: &'a [u8],
    /// As it was written. An array's items have no constructor of their own.
    pub whole: &'a [u8],
}

impl<'a> Item<'a> {
    pub const NULL: Self = Self { descriptor: None, code: NULL, content: &[], whole: &[NULL] };

    /// Takes it from the front of `rest`.
    #[inline]
    pub fn take(rest: &mut &'a [u8]) -> Result<Self> {
        let Outline { descriptor, code, front_len, content_len, .. } = Outline::of(rest)?;
        let whole = take(rest, front_len + content_len)?;
        Ok(Self { descriptor, code, content: &whole[front_len..], whole })
    }

    pub fn is_null(self) -> bool {
        self.code == NULL
    }

    pub fn is(self, narrow: u8) -> bool {
        self.code & !WIDE == narrow
    }

    /// Null is false.
    #[inline]
    pub fn flag(self) -> Result<bool> {
        match self.code {
            NULL | 0x41 | 0x42 | 0x56 => Ok(self.code == 0x41 || unsigned(self.content) != 0),
            _ => Err(Malformed::Not("a boolean")),
        }
    }

    /// Of any unsigned type that fits.
    #[inline]
    pub fn number<T: TryFrom<u64>>(self) -> Result<Option<T>> {
        match self.code {
            NULL => Ok(None),
            0x43 | 0x44 | 0x50 | 0x52 | 0x53 | 0x60 | 0x70 | 0x80 => {
                unsigned(self.content).try_into().map(Some).map_err(|_| Malformed::Not("in range"))
            }
            _ => Err(Malformed::Not("an unsigned number")),
        }
    }

    #[inline]
    pub fn required<T: TryFrom<u64>>(self) -> Result<T> {
        self.number()?.ok_or(Malformed::Not("given where it is mandatory"))
    }

    /// Of a binary, a string or a symbol.
    #[inline]
    pub fn bytes(self) -> Result<Option<&'a [u8]>> {
        match self.code & !WIDE {
            BINARY | STRING | SYMBOL => Ok(Some(self.content)),
            _ if self.is_null() => Ok(None),
            _ => Err(Malformed::Not("text or binary")),
        }
    }

    #[inline]
    pub fn text(self) -> Result<Option<&'a str>> {
        self.bytes()?.map(|bytes| str::from_utf8(bytes).map_err(|_| Malformed::Not("UTF-8"))).transpose()
    }

    /// A list's or an array's items, or a map's keys and values in turn. Null has none.
    #[inline]
    pub fn fields(self) -> Result<Fields<'a>> {
        let mut rest = self.content;
        let (left, shared_code) = match self.code & !WIDE {
            _ if matches!(self.code, NULL | EMPTY_LIST) => (0, None),
            LIST | MAP => (take_length(&mut rest, self.code)?, None),
            ARRAY => (take_length(&mut rest, self.code)?, Some(take_array_code(&mut rest)?)),
            _ => return Err(Malformed::Not("a list or a map")),
        };
        // An array of nulls takes no room, and could otherwise be of any length.
        if left > self.content.len() {
            return Err(Malformed::Truncated);
        }
        Ok(Fields { rest, left, shared_code })
    }

    /// The first so many fields of a list, which may stop before its last ones (section 1.4).
    #[inline]
    pub fn first<const N: usize>(self) -> Result<[Self; N]> {
        let mut items = [Self::NULL; N];
        for (place, item) in items.iter_mut().zip(self.fields()?) {
            *place = item?;
        }
        Ok(items)
    }

    /// Of a map.
    pub fn entries(self) -> Result<impl Iterator<Item = Result<(Self, Self)>>> {
        let mut fields =
            self.fields().ok().filter(|_| self.is_null() || self.is(MAP)).ok_or(Malformed::Not("a map"))?;
        Ok(std::iter::from_fn(move || {
            let key = fields.next()?;
            Some(key.and_then(|key| Ok((key, fields.next().unwrap_or(Err(Malformed::Truncated))?))))
        }))
    }

    /// Whether a field that may have one symbol or many has this one.
    pub fn has_symbol(self, symbol: &str) -> bool {
        let is_it = |item: Self| item.bytes() == Ok(Some(symbol.as_bytes()));
        is_it(self) || self.fields().is_ok_and(|all| all.map_while(Result::ok).any(is_it))
    }

    /// Fails unless all that is in it can be read.
    pub fn check(self) -> Result<()> {
        self.check_within(MAX_NESTING)
    }

    fn check_within(self, levels: usize) -> Result<()> {
        match self.code & !WIDE {
            LIST | MAP | ARRAY => {
                let levels = levels.checked_sub(1).ok_or(Malformed::TooDeep)?;
                self.fields()?.try_for_each(|item| item?.check_within(levels))
            }
            STRING => self.text().map(drop),
            _ if self.code == EMPTY_LIST && levels == 0 => Err(Malformed::TooDeep),
            _ => Ok(()),
        }
    }
}

fn take_array_code(rest: &mut &[u8]) -> Result<u8> {
    loop {
        match take(rest, 1)?[0] {
            DESCRIBED => drop(take_descriptor(rest)?),
            code => return Ok(code),
        }
    }
}

#[derive(Clone)]
pub struct Fields<'a> {
    rest: &'a [u8],
    left: usize,
    shared_code: Option<u8>,
}

impl<'a> Iterator for Fields<'a> {
    type Item = Result<Item<'a>>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.left = self.left.checked_sub(1)?;
        let item = match self.shared_code {
            None => Item::take(&mut self.rest),
            Some(code) => take_content(&mut self.rest, code).map(|content| Item {
                descriptor: None,
                code,
                content,
                whole: content,
            }),
        };
        Some(item.inspect_err(|_| self.left = 0))
    }
}
