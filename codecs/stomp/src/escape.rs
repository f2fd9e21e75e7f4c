//! Each version's way of writing a header.
//!
//! Whatever the version and the text, one header makes exactly one line, with no NUL and no colon in its name.

use std::borrow::Cow;

use bytes::BufMut;

/// A version of STOMP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    V1_0,
    V1_1,
    V1_2,
}

impl Version {
    pub(crate) const ALL: [Self; 3] = [Self::V1_0, Self::V1_1, Self::V1_2];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::V1_0 => "1.0",
            Self::V1_1 => "1.1",
            Self::V1_2 => "1.2",
        }
    }

    pub(crate) fn put_header(self, out: &mut impl BufMut, name: &str, value: &str) {
        self.put_text(out, name, true);
        out.put_u8(b':');
        self.put_value(out, value);
        out.put_u8(b'\n');
    }

    pub(crate) fn put_value(self, out: &mut impl BufMut, value: &str) {
        self.put_text(out, value, false);
    }

    fn put_text(self, out: &mut impl BufMut, text: &str, is_name: bool) {
        let mut rest = text.as_bytes();
        while let Some(at) = rest.iter().position(|byte| matches!(byte, b'\\' | b':' | b'\n' | b'\r' | 0)) {
            out.put_slice(&rest[..at]);
            out.put_slice(match (rest[at], self) {
                (b'\\', Self::V1_0) => b"\\",
                (b'\\', _) => br"\\",
                (b':', Self::V1_0) if !is_name => b":",
                (b'\r', Self::V1_1) => b"\r",
                // 1.0 cannot carry these three, and its clients show the escape as it stands.
                (b':', _) => br"\c",
                (b'\r', _) => br"\r",
                (b'\n', _) => br"\n",
                // No version can carry NUL.
                _ => "\u{fffd}".as_bytes(),
            });
            rest = &rest[at + 1..];
        }
        out.put_slice(rest);
    }
}

/// `\r` is new in 1.2, but is understood from 1.1 clients too, as other brokers do.
fn unescaped(letter: char) -> Option<char> {
    match letter {
        '\\' => Some('\\'),
        'c' => Some(':'),
        'n' => Some('\n'),
        'r' => Some('\r'),
        _ => None,
    }
}

pub(crate) fn has_valid_escapes(text: &str) -> bool {
    let mut letters = text.chars();
    while letters.any(|letter| letter == '\\') {
        if letters.next().and_then(unescaped).is_none() {
            return false;
        }
    }
    true
}

/// A backslash that starts no escape stands for itself.
pub(crate) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return Cow::Borrowed(text);
    }
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('\\') {
        let letter = after.chars().next().and_then(unescaped);
        plain.push_str(before);
        plain.push(letter.unwrap_or('\\'));
        rest = &after[usize::from(letter.is_some())..];
    }
    Cow::Owned(plain + rest)
}
