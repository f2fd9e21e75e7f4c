//! What is refused, and how the refusal reads.

use crossdock_message::*;
use proptest::prelude::*;

use crate::fixture::*;

#[test]
fn a_refusal_names_the_cause_and_its_position() {
    for (selector, expected) in [
        ("colour = ", "expected a value but found the end at position 10"),
        ("colour = 'open", "unclosed quote at position 10"),
        ("weight BETWEEN 1", "expected AND but found the end at position 17"),
        ("(colour = 'red'", "expected an operator or `)` but found the end at position 16"),
        ("größe == 1", r#"expected a value but found "=" at position 8"#),
        ("a = b = c", r#"expected an operator or the end but found "=" at position 7"#),
        ("a NOT = 1", r#"expected BETWEEN, IN or LIKE but found "=" at position 7"#),
        ("a IS TRUE", r#"expected NULL but found "TRUE" at position 6"#),
        ("like = 1", r#"expected a value but found "like" at position 1"#),
        ("a≤1", r#"unexpected character "≤" at position 2"#),
        ("a = NULL", "only IS NULL and IS NOT NULL can use the NULL at position 5"),
        ("a IN ('x', 2)", r#"expected a string in single quotes but found "2" at position 12"#),
        ("a LIKE 'x' ESCAPE '!!'", r#"expected one character but found "'!!'" at position 19"#),
        ("a LIKE 'x!' ESCAPE '!'", "the pattern ends with its escape character at position 8"),
        ("a + 1", "expected a condition but found a number at position 1"),
        ("a AND 'b'", "expected a condition but found a string at position 7"),
        ("NOT NOT 1", "expected a condition but found a number at position 9"),
        ("a < 'b'", "expected a number but found a string at position 5"),
        ("a BETWEEN 1 AND TRUE", "expected a number but found a condition at position 17"),
        ("2 * (a = 1) = 2", "expected a number but found a condition at position 5"),
        ("--'a' = 1", "expected a number but found a string at position 3"),
        ("'a' LIKE 'a'", "expected an identifier but found a string at position 1"),
        ("+a IS NULL", "expected an identifier but found a number at position 1"),
    ] {
        assert_eq!(refusal(selector), expected, "{selector}");
    }
}

#[test]
fn numbers_that_java_refuses_are_refused() {
    let numerals = "9223372036854775808 0x10000000000000000 08 0x 0b2 1_ 0x_1 1_.0 1._0 1_L 1e 1e+ 1.2.3 1.0L \
                    1st 1e999 1e-999 1e39f 0x1.8 0x1p 0xp1 0x1p9999";
    for numeral in numerals.split(' ') {
        assert_eq!(
            refusal(&format!("a = {numeral}")),
            format!("malformed or out-of-range number {numeral:?} at position 5")
        );
    }
    assert!(refusal("a = 1 - 9223372036854775808").ends_with("at position 9"));
}

#[test]
fn quoted_text_is_escaped_and_cut_short() {
    let refusal = refusal(&format!("a '\n\0{}'", "é".repeat(1000)));
    assert_eq!(refusal, r#"expected an operator or the end but found "'\n\0éééééééééé..." at position 3"#);
}

const FRAGMENTS: &str =
    "(?s)(a|é|'|\"|'%_'|\\(|\\)|,| |NOT |AND |OR |IN |IS |NULL |LIKE |ESCAPE |BETWEEN |0x|[-+*/<>=.019_eplf]|.){0,12}";

proptest! {
    #![proptest_config(ProptestConfig { cases: 4000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn garbage_is_evaluated_or_refused_at_a_position_within_it(text in FRAGMENTS) {
        match Selector::parse(&text) {
            Ok(selector) => {
                let message = with_headers([("a", untyped("1"))]);
                prop_assert_eq!(selector.matches(&Probe::new(&message)), selects(&format!(" {text} "), &message));
            }
            Err(error) => {
                let refusal = error.to_string();
                let position: usize = refusal.rsplit_once(" at position ").unwrap().1.parse().unwrap();
                prop_assert!((1..=text.chars().count() + 1).contains(&position));
                prop_assert!(!refusal.contains(char::is_control));
            }
        }
    }
}
