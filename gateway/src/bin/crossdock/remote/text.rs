//! Text for people. Names and bodies come from clients, so none of their characters may steer a terminal.

use std::fmt::Write;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use indicatif::HumanCount;

/// The first that has five digits in its year, which RFC 3339 cannot write.
const FIRST_UNWRITABLE_MILLISECOND: u64 = 253_402_300_800_000;

/// Control characters, and those that break a line or reverse its direction.
fn steers(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// On one line.
pub(super) fn escape(text: &str) -> String {
    escape_except(text, &[])
}

/// Keeps its lines and tabs.
pub(super) fn escape_lines(text: &str) -> String {
    escape_except(text, &['\n', '\t'])
}

fn escape_except(text: &str, kept: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match steers(character) && !kept.contains(&character) {
            true => escaped.extend(character.escape_default()),
            false => escaped.push(character),
        }
    }
    escaped
}

/// JSON escapes only the first 32 characters itself. The others can be nowhere but in its strings.
pub(super) fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character > ' ' && steers(character) {
            true => _ = write!(escaped, "\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped
}

pub(super) fn shorten(text: &str, characters: usize) -> String {
    text.char_indices().nth(characters).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

pub(super) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

/// In its two largest units, and in one word.
pub(super) fn span(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0 => format!("{milliseconds}ms"),
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ ..86_400 => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d{:02}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

pub(super) fn time(unix_milliseconds: u64) -> String {
    if unix_milliseconds >= FIRST_UNWRITABLE_MILLISECOND {
        return unix_milliseconds.to_string();
    }
    let time: SystemTime = UNIX_EPOCH + Duration::from_millis(unix_milliseconds);
    humantime::format_rfc3339_seconds(time).to_string()
}
