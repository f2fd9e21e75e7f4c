//! Splits a selector into tokens, one at a time.
//!
//! A token's offset is always on a character boundary, because errors count the characters before it.

use super::error::{Cause, Excerpt, Fault};
use super::number::Arithmetic;
use super::numeral;
use super::operand::Comparison;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Identifier,
    String,
    Numeral,
    Arithmetic(Arithmetic),
    Comparison(Comparison),
    Open,
    Close,
    Comma,
    And,
    Between,
    Escape,
    False,
    In,
    Is,
    Like,
    Not,
    Null,
    Or,
    True,
    End,
}

const KEYWORDS: [(&str, Kind); 11] = [
    ("AND", Kind::And),
    ("BETWEEN", Kind::Between),
    ("ESCAPE", Kind::Escape),
    ("FALSE", Kind::False),
    ("IN", Kind::In),
    ("IS", Kind::Is),
    ("LIKE", Kind::Like),
    ("NOT", Kind::Not),
    ("NULL", Kind::Null),
    ("OR", Kind::Or),
    ("TRUE", Kind::True),
];

/// A symbol comes before any that is its prefix.
const SYMBOLS: [(&str, Kind); 14] = [
    ("<>", Kind::Comparison(Comparison::NotEqual)),
    ("!=", Kind::Comparison(Comparison::NotEqual)),
    ("<=", Kind::Comparison(Comparison::AtMost)),
    (">=", Kind::Comparison(Comparison::AtLeast)),
    ("<", Kind::Comparison(Comparison::Less)),
    (">", Kind::Comparison(Comparison::Greater)),
    ("=", Kind::Comparison(Comparison::Equal)),
    ("+", Kind::Arithmetic(Arithmetic::Add)),
    ("-", Kind::Arithmetic(Arithmetic::Subtract)),
    ("*", Kind::Arithmetic(Arithmetic::Multiply)),
    ("/", Kind::Arithmetic(Arithmetic::Divide)),
    ("(", Kind::Open),
    (")", Kind::Close),
    (",", Kind::Comma),
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) offset: usize,
    /// As written, with any quotes.
    pub(super) text: &'a str,
}

impl<'a> Token<'a> {
    /// The first token at or after byte `from`.
    pub(super) fn read(selector: &'a str, from: usize) -> Result<Self, Fault> {
        let rest = selector[from..].trim_ascii_start();
        let offset = selector.len() - rest.len();
        let (kind, length) = classify(rest).map_err(|cause| Fault::new(offset, cause))?;
        Ok(Self { kind, offset, text: &rest[..length] })
    }

    /// What a string or an identifier stands for.
    pub(super) fn unquoted(self) -> String {
        match self.text.split_at_checked(1) {
            Some((quote @ ("'" | "\""), rest)) => rest[..rest.len() - 1].replace(&quote.repeat(2), quote),
            _ => self.text.to_owned(),
        }
    }
}

fn classify(rest: &str) -> Result<(Kind, usize), Cause> {
    let Some(first) = rest.chars().next() else { return Ok((Kind::End, 0)) };
    match first {
        '\'' => Ok((Kind::String, quoted_length(rest, first)?)),
        '"' => Ok((Kind::Identifier, quoted_length(rest, first)?)),
        '0'..='9' => Ok((Kind::Numeral, numeral::length(rest))),
        '.' if rest[1..].starts_with(|next: char| next.is_ascii_digit()) => Ok((Kind::Numeral, numeral::length(rest))),
        _ if starts_identifier(first) => {
            let word = &rest[..rest.find(|next| !continues_identifier(next)).unwrap_or(rest.len())];
            let keyword = KEYWORDS.iter().find(|(keyword, _)| keyword.eq_ignore_ascii_case(word));
            Ok((keyword.map_or(Kind::Identifier, |(_, kind)| *kind), word.len()))
        }
        _ => match SYMBOLS.iter().find(|(symbol, _)| rest.starts_with(symbol)) {
            Some((symbol, kind)) => Ok((*kind, symbol.len())),
            None => Err(Cause::StrayCharacter(Excerpt::of(&rest[..first.len_utf8()]))),
        },
    }
}

/// A doubled quote stands for itself.
fn quoted_length(text: &str, quote: char) -> Result<usize, Cause> {
    let mut length = 0;
    while text[length..].starts_with(quote) {
        length += text[length + 1..].find(quote).ok_or(Cause::UnclosedQuote)? + 2;
    }
    Ok(length)
}

/// Letters, currency signs and connecting punctuation, as in `Character.isJavaIdentifierStart`.
fn starts_identifier(character: char) -> bool {
    character.is_alphabetic()
        || matches!(character, '$' | '¢'..='¥' | '֏' | '\u{60b}' | '৲' | '৳' | '৻' | '૱' | '௹' | '฿' | '៛')
        || matches!(character, '\u{20a0}'..='\u{20c0}' | '\u{fdfc}' | '﹩' | '＄' | '￠' | '￡' | '￥' | '￦')
        || matches!(character, '_' | '‿' | '⁀' | '⁔' | '︳' | '︴' | '﹍'..='﹏' | '＿')
}

/// Java adds digits and combining marks. The standard library cannot tell a mark, so this admits everything outside
/// the blocks of punctuation and symbols, where a pasted curly quote or `≤` must still be reported.
fn continues_identifier(character: char) -> bool {
    let is_symbol = matches!(character,
        '\0'..='\u{ff}' | '\u{2000}'..='\u{200b}' | '\u{2010}'..='\u{20cf}' | '\u{2100}'..='\u{2bff}'
        | '\u{3000}'..='\u{3020}' | '\u{ff00}'..='\u{ff65}');
    starts_identifier(character) || character.is_numeric() || !is_symbol
}
