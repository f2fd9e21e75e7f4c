//! Appends values. Lists and maps are always wide, so that their sizes can be filled in afterwards.

use bytes::{BufMut, BytesMut};

use super::code::*;

/// Each call appends one value.
pub(crate) struct Put<'a> {
    out: &'a mut BytesMut,
    count: u32,
}

impl<'a> Put<'a> {
    pub(crate) fn new(out: &'a mut BytesMut) -> Self {
        Self { out, count: 0 }
    }

    /// One value that is encoded already.
    #[inline]
    pub(crate) fn raw(&mut self, encoded: &[u8]) -> &mut Self {
        self.out.put_slice(encoded);
        self.count += 1;
        self
    }

    #[inline]
    pub(crate) fn fixed(&mut self, code: u8, content: &[u8]) -> &mut Self {
        self.out.put_u8(code);
        self.raw(content)
    }

    #[inline]
    pub(crate) fn null(&mut self) -> &mut Self {
        self.raw(&[NULL])
    }

    #[inline]
    pub(crate) fn nulls(&mut self, count: usize) -> &mut Self {
        (0..count).fold(self, |put, _| put.null())
    }

    #[inline]
    pub(crate) fn flag(&mut self, flag: bool) -> &mut Self {
        self.raw(&[if flag { 0x41 } else { 0x42 }])
    }

    #[inline]
    pub(crate) fn ubyte(&mut self, number: u8) -> &mut Self {
        self.raw(&[0x50, number])
    }

    pub(crate) fn ushort(&mut self, number: u16) -> &mut Self {
        self.fixed(0x60, &number.to_be_bytes())
    }

    #[inline]
    pub(crate) fn uint(&mut self, number: u32) -> &mut Self {
        self.fixed(0x70, &number.to_be_bytes())
    }

    pub(crate) fn ulong(&mut self, number: u64) -> &mut Self {
        self.fixed(0x80, &number.to_be_bytes())
    }

    #[inline]
    pub(crate) fn binary(&mut self, bytes: &[u8]) -> &mut Self {
        self.front(BINARY, bytes.len()).raw(bytes)
    }

    pub(crate) fn string(&mut self, text: &str) -> &mut Self {
        self.front(STRING, text.len()).raw(text.as_bytes())
    }

    pub(crate) fn symbol(&mut self, text: &str) -> &mut Self {
        self.front(SYMBOL, text.len()).raw(text.as_bytes())
    }

    /// Null if there is none.
    #[inline]
    pub(crate) fn optional<T>(&mut self, value: Option<T>, put: impl FnOnce(&mut Self, T) -> &mut Self) -> &mut Self {
        match value {
            Some(value) => put(self, value),
            None => self.null(),
        }
    }

    /// What comes before `len` bytes of content, which is at most 4 GiB.
    #[inline]
    pub(crate) fn front(&mut self, narrow: u8, len: usize) -> &mut Self {
        match u8::try_from(len) {
            Ok(len) => self.out.put_slice(&[narrow, len]),
            Err(_) => {
                self.out.put_u8(narrow | WIDE);
                self.out.put_u32(len as u32);
            }
        }
        self
    }

    /// Describes the next value.
    #[inline]
    pub(crate) fn described(&mut self, descriptor: u64) -> &mut Self {
        self.out.put_slice(&[DESCRIBED, 0x53, descriptor as u8]);
        self
    }

    #[inline]
    pub(crate) fn list(&mut self, items: impl FnOnce(&mut Put<'_>)) -> &mut Self {
        self.compound(LIST, items)
    }

    pub(crate) fn map(&mut self, keys_and_values: impl FnOnce(&mut Put<'_>)) -> &mut Self {
        self.compound(MAP, keys_and_values)
    }

    /// A described list with no fields.
    #[inline]
    pub(crate) fn bare(&mut self, descriptor: u64) -> &mut Self {
        self.described(descriptor).raw(&[EMPTY_LIST])
    }

    /// An array of short ones, or null.
    pub(crate) fn symbols<'s>(&mut self, symbols: impl IntoIterator<Item = &'s str>) -> &mut Self {
        let mut symbols = symbols.into_iter().peekable();
        if symbols.peek().is_none() {
            return self.null();
        }
        self.compound(ARRAY, |put| {
            put.out.put_u8(SYMBOL);
            symbols.for_each(|symbol| _ = put.fixed(symbol.len() as u8, symbol.as_bytes()));
        })
    }

    #[inline]
    fn compound(&mut self, narrow: u8, items: impl FnOnce(&mut Put<'_>)) -> &mut Self {
        let start = self.out.len() + 1;
        self.fixed(narrow | WIDE, &[0; 8]);
        let mut inner = Put::new(self.out);
        items(&mut inner);
        let (count, size) = (inner.count, (self.out.len() - start - 4) as u32);
        self.out[start..start + 8].copy_from_slice(&(u64::from(size) << 32 | u64::from(count)).to_be_bytes());
        self
    }
}
