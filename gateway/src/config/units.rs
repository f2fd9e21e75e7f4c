//! Sizes, lengths of time and names as people type them.

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;
use std::time::Duration;

use crossdock_message::{MAX_NAME_BYTES, Name};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer};

/// Reads a string, or a number as if it were one, so that `T` can say what a bare number lacks.
pub(super) fn deserialize_text<'de, D, T>(deserializer: D, expecting: &'static str) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    struct Text<T>(&'static str, PhantomData<T>);

    impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str(self.0)
        }

        fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }

        fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }

    deserializer.deserialize_any(Text(expecting, PhantomData))
}

/// Units in any case, after any kind of space or none.
fn plain(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// A number of bytes above zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Size(u64);

impl Size {
    pub(super) fn bytes(self) -> usize {
        self.0.try_into().unwrap_or(usize::MAX)
    }
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match plain(text).parse::<bytesize::ByteSize>() {
            Ok(size) if size.0 > 0 => Ok(Self(size.0)),
            Ok(_) => Err(format!("the size {text:?} must be above zero")),
            Err(_) => Err(format!("{text:?} is not a size; write a number and a unit, as in \"10MiB\" or \"1.5GB\"")),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "a size such as \"10MiB\"")
    }
}

/// A length of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span(pub(super) Duration);

/// Anything longer is a slip, and would overflow a clock.
const LONGEST_SPAN: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match humantime::parse_duration(&plain(text)) {
            Ok(span) if span <= LONGEST_SPAN => Ok(Self(span)),
            Ok(_) => Err(format!("{text:?} is more than 100 years")),
            Err(_) => {
                Err(format!("{text:?} is not a length of time; write a number and a unit, as in \"500ms\" or \"1m\""))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "a length of time such as \"500ms\"")
    }
}

/// A name that every protocol can carry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ShortName(pub(super) Name);

impl FromStr for ShortName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(name) = text.strip_prefix("/queue/").or(text.strip_prefix("/topic/")) {
            Err(format!("write the name without its prefix, as in {name:?}"))
        } else if text.trim() != text {
            Err(format!("{text:?} starts or ends with a space"))
        } else if (1..=MAX_NAME_BYTES).contains(&text.len()) {
            Ok(Self(text.into()))
        } else {
            Err(format!("a name has from 1 to {MAX_NAME_BYTES} bytes, and this has {}", text.len()))
        }
    }
}

impl<'de> Deserialize<'de> for ShortName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "a name")
    }
}

/// Words between dots, where `*` is one word and `#` is any number.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern(pub(super) Name);

impl FromStr for Pattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ShortName(name) = text.parse()?;
        // As a literal, such a word would match nothing, and the settings would silently not apply.
        match name.split('.').find(|word| *word == ">" || (word.len() > 1 && word.contains(['*', '#']))) {
            Some(word) => Err(format!("{word:?} is no wildcard; write `*` for one word or `#` for any, between dots")),
            None => Ok(Self(name)),
        }
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize_text(deserializer, "a pattern such as \"orders.#\"")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_in_any_case_and_spacing() {
        for (text, bytes) in [("10MiB", 10 << 20), ("10 mb", 10_000_000), (" 1.5\u{a0}KIB ", 1536), ("4096", 4096)] {
            assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        }
        for text in ["", "0", "-1MB", "1,5MB", "10 megs", "MB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn lengths_of_time_read_in_any_case_and_spacing_but_need_a_unit() {
        for (text, millis) in [("500 MS", 500), ("1M", 60_000), ("1.5s", 1500), ("1h 30 Min", 5_400_000), ("0", 0)] {
            assert_eq!(text.parse(), Ok(Span(Duration::from_millis(millis))), "{text}");
        }
        for text in ["", "500", "-1s", "1,5s", "soon", "1000y"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}
