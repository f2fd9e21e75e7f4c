//! Says where a mistake in the configuration file is, and what would mend it.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use toml::Spanned;

use super::units::Span;

/// How alike two keys must be, from 0 to 1, for one to be a slip for the other.
const LIKENESS: f64 = 0.7;

/// Serde's words, and ours for them.
const PLAINER: [(&str, &str); 5] = [
    ("invalid type: map, expected a sequence", "this may repeat, so its name goes in double brackets"),
    ("expected i64", "expected a whole number"),
    ("expected usize", "expected a whole number above zero"),
    ("expected a nonzero usize", "expected a whole number above zero"),
    ("expected f64", "expected a number"),
];

/// A mistake in a broker's settings. It displays as `FILE:LINE: cause` if they came from a file.
#[derive(Debug, thiserror::Error)]
pub struct ConfigError {
    path: Option<PathBuf>,
    line: Option<usize>,
    cause: String,
}

impl ConfigError {
    pub(crate) fn unplaced(cause: impl fmt::Display) -> Self {
        Self { path: None, line: None, cause: cause.to_string() }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}:{line}: {}", path.display(), self.cause),
            (Some(path), None) => write!(f, "{}: {}", path.display(), self.cause),
            (None, _) => f.write_str(&self.cause),
        }
    }
}

/// A setting that can be judged only beside others, which flags may give, and so remembers its file and line.
#[derive(Clone, Debug, Default)]
pub(crate) struct Given<T> {
    pub(crate) value: T,
    place: Option<(PathBuf, usize)>,
}

impl<T> Given<T> {
    pub(crate) fn mistake(&self, cause: impl fmt::Display) -> ConfigError {
        let (path, line) = self.place.clone().unzip();
        ConfigError { path, line, cause: cause.to_string() }
    }

    /// Another value from the same line.
    pub(super) fn with<U>(&self, value: U) -> Given<U> {
        Given { value, place: self.place.clone() }
    }
}

impl<T> From<T> for Given<T> {
    fn from(value: T) -> Self {
        Self { value, place: None }
    }
}

/// A configuration file's text.
pub(super) struct Source<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> Source<'a> {
    pub(super) fn new(path: &'a Path, contents: io::Result<Vec<u8>>) -> Result<Self, ConfigError> {
        let mistake = |line, cause| ConfigError { path: Some(path.to_owned()), line, cause };
        let bytes = contents.map_err(|error| mistake(None, format!("cannot read the file: {error}")))?;
        let text = decode(&bytes).map_err(|offset| {
            mistake(Some(line_at(&bytes, offset)), "this line is not UTF-8; save the file in that encoding".to_owned())
        })?;
        Ok(Self { path, text: text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n") })
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn mistake(&self, offset: usize, cause: String) -> ConfigError {
        self.given(offset, ()).mistake(cause)
    }

    pub(super) fn given<T>(&self, offset: usize, value: T) -> Given<T> {
        Given { value, place: Some((self.path.to_owned(), line_at(self.text.as_bytes(), offset))) }
    }

    pub(super) fn at<T, U>(&self, key: &Spanned<T>, read: impl FnOnce(&T) -> U) -> Given<U> {
        self.given(key.span().start, read(key.get_ref()))
    }

    pub(super) fn optional<T, U>(&self, key: &Option<Spanned<T>>, read: impl FnOnce(&T) -> U) -> Option<Given<U>> {
        key.as_ref().map(|key| self.at(key, read))
    }

    pub(super) fn blame<T>(&self, key: &Spanned<T>, cause: impl fmt::Display) -> ConfigError {
        self.given(key.span().start, ()).mistake(cause)
    }

    pub(super) fn refuse_zero(&self, key: &str, span: &Option<Spanned<Span>>) -> Result<(), ConfigError> {
        let zero = span.as_ref().filter(|span| span.get_ref().0.is_zero());
        zero.map_or(Ok(()), |zero| Err(self.blame(zero, format_args!("`{key}` must be above zero"))))
    }

    pub(super) fn explain(&self, error: &toml::de::Error) -> ConfigError {
        let offset = error.span().map_or(0, |span| span.start);
        let line = self.text.lines().nth(line_at(self.text.as_bytes(), offset) - 1).unwrap_or_default();
        let message = without_secrets(error.message(), line);
        let cause = match (unknown_word(&message), lookalike(line)) {
            (Some(cause), _) => cause,
            (None, Some(hint)) => format!("{message}; {hint}"),
            (None, None) => PLAINER.iter().fold(message, |text, (from, to)| text.replace(from, to)),
        };
        self.mistake(offset, cause)
    }
}

/// Takes UTF-8, and the UTF-16 that Windows tools write. The error is an offset.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let unit = match bytes {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => return str::from_utf8(bytes).map(str::to_owned).map_err(|error| error.valid_up_to()),
    };
    char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit)).collect::<Result<_, _>>().map_err(|_| 0)
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}

/// Serde quotes a value of the wrong type, which may be a password or a URL with one.
fn without_secrets(message: &str, line: &str) -> String {
    let may_be_secret = line.contains("password") || line.contains("secret") || message.contains("://");
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if may_be_secret && found.starts_with("invalid ") => format!("expected {expected}"),
        _ => message.to_owned(),
    }
}

/// Rewrites serde's "unknown field `a`, expected one of `b`, `c`".
fn unknown_word(message: &str) -> Option<String> {
    let kinds = [("unknown field `", "key"), ("unknown variant `", "choice")];
    let (rest, kind) = kinds.into_iter().find_map(|(prefix, kind)| Some((message.strip_prefix(prefix)?, kind)))?;
    let (unknown, expected) = rest.rsplit_once("`, expected ")?;
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    let plain = unknown.to_lowercase().replace(['_', ' '], "-");
    let likeness = |word: &str| strsim::jaro(&plain, word) + strsim::normalized_damerau_levenshtein(&plain, word);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    let unknown = unknown.escape_debug();
    Some(if strsim::jaro(&plain, nearest) >= LIKENESS {
        format!("unknown {kind} `{unknown}`; did you mean `{nearest}`?")
    } else {
        format!("unknown {kind} `{unknown}`; here there may be `{}`", known.join("`, `"))
    })
}

/// Characters that word processors and web pages put in, and that nobody can see to be wrong.
fn lookalike(line: &str) -> Option<&'static str> {
    line.chars().find_map(|character| match character {
        '“' | '”' | '‘' | '’' | '„' => {
            Some("this line has curly quotes, where straight ones (\") are needed")
        }
        '\u{a0}' | '\u{202f}' | '\u{200b}' | '\u{feff}' => Some("this line has a no-break or invisible space"),
        '–' | '—' | '‑' | '−' => Some("this line has a long dash, where a hyphen (-) is needed"),
        _ => None,
    })
}
