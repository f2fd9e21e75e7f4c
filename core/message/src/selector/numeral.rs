//! Reads numbers in Java's literal syntax (Java Language Specification, sections 3.10.1 and 3.10.2).
//!
//! Every integer literal is a `long`, with or without its `L`, as the selector language requires.

use super::number::Number;

/// The length of the numeral that starts `text`. It includes any letters that run on, so that `1st` is one mistake.
pub(super) fn length(text: &str) -> usize {
    let is_hex = text.starts_with("0x") || text.starts_with("0X");
    let exponent_marks = if is_hex { ['p', 'P'] } else { ['e', 'E'] };
    let belongs = |(offset, character): &(usize, char)| match character {
        '+' | '-' => text[..*offset].ends_with(exponent_marks),
        _ => character.is_ascii_alphanumeric() || matches!(character, '.' | '_'),
    };
    text.char_indices().find(|next| !belongs(next)).map_or(text.len(), |(offset, _)| offset)
}

/// The numeral's value without its sign. 2^63 is valid only after a minus, and reads as `i64::MIN`: its own negation.
pub(super) fn value(numeral: &str, follows_minus: bool) -> Option<Number> {
    let numeral = numeral.to_ascii_lowercase();
    if let Some(hex) = numeral.strip_prefix("0x") {
        let hex = without_underscores(hex, 16)?;
        return if hex.contains('p') { hex_floating(&hex) } else { bit_pattern(&hex, 16) };
    }
    if let Some(binary) = numeral.strip_prefix("0b") {
        return bit_pattern(&without_underscores(binary, 2)?, 2);
    }
    let numeral = without_underscores(&numeral, 10)?;
    if numeral.contains(['.', 'e', 'f', 'd']) {
        decimal_floating(&numeral)
    } else if numeral.starts_with('0') {
        bit_pattern(&numeral, 8)
    } else {
        let largest = i64::MAX.cast_unsigned() + u64::from(follows_minus);
        bit_pattern(&numeral, 10)
            .filter(|number| matches!(number, Number::Long(bits) if bits.cast_unsigned() <= largest))
    }
}

/// Underscores may only stand between digits.
fn without_underscores(numeral: &str, radix: u32) -> Option<String> {
    let is_digit = |character: char| character.is_digit(radix);
    let mut groups = numeral.split('_').filter(|group| !group.is_empty());
    let mut joined = groups.next()?.to_owned();
    for group in groups {
        if !joined.ends_with(is_digit) || !group.starts_with(is_digit) {
            return None;
        }
        joined.push_str(group);
    }
    (!numeral.starts_with('_') && !numeral.ends_with('_')).then_some(joined)
}

fn bit_pattern(digits: &str, radix: u32) -> Option<Number> {
    let bits = u64::from_str_radix(digits.strip_suffix('l').unwrap_or(digits), radix).ok()?;
    Some(Number::Long(bits.cast_signed()))
}

fn decimal_floating(numeral: &str) -> Option<Number> {
    let number = match numeral.strip_suffix('f') {
        Some(digits) => Number::Float(digits.parse().ok()?),
        None => Number::Double(numeral.strip_suffix('d').unwrap_or(numeral).parse().ok()?),
    };
    let is_zero = !numeral.split('e').next()?.contains(|digit| matches!(digit, '1'..='9'));
    (is_zero || is_in_range(number)).then_some(number)
}

fn hex_floating(numeral: &str) -> Option<Number> {
    let (significand, exponent) = numeral.split_once('p')?;
    let (whole, fraction) = significand.split_once('.').unwrap_or((significand, ""));
    let digits = u128::from_str_radix(&[whole, fraction].concat(), 16).ok()?;
    let written: i16 = exponent.strip_suffix(['f', 'd']).unwrap_or(exponent).parse().ok()?;
    let power = i32::from(written) - 4 * i32::try_from(fraction.len()).ok()?;
    // In two steps, because the power of two alone may be out of range where the product is not.
    let scaled = if digits == 0 { 0.0 } else { digits as f64 * 2_f64.powi(power / 2) * 2_f64.powi(power - power / 2) };
    let number = if exponent.ends_with('f') { Number::Float(scaled as f32) } else { Number::Double(scaled) };
    (digits == 0 || is_in_range(number)).then_some(number)
}

/// Java refuses a non-zero literal that rounds to zero or to infinity.
fn is_in_range(number: Number) -> bool {
    match number {
        Number::Float(number) => number.is_finite() && number != 0.0,
        Number::Double(number) => number.is_finite() && number != 0.0,
        Number::Int(_) | Number::Long(_) => true,
    }
}
