//! No selector exhausts the stack or holds a queue for long.

use std::thread;
use std::time::{Duration, Instant};

use crossdock_message::*;

use crate::fixture::*;

/// Parses, evaluates, prints and drops on another thread, with half the usual stack.
fn selects_on_a_small_stack(text: String) -> bool {
    let parsing = thread::Builder::new().stack_size(1 << 20).spawn(move || {
        let selector = Selector::parse(&text).unwrap();
        assert!(format!("{selector:?}").contains(&text));
        (selector.matches(&Probe::new(&with_headers([("a", 1.into())]))), selector)
    });
    parsing.unwrap().join().unwrap().0
}

fn nested(opening: &str, core: &str, depth: usize) -> String {
    [&opening.repeat(depth), core, &")".repeat(depth)].concat()
}

#[test]
fn parentheses_nest_100_deep_and_no_deeper() {
    assert!(selects_on_a_small_stack(nested("FALSE OR TRUE AND NOT NOT TRUE = (", "a = 1", 100)));
    assert!(selects_on_a_small_stack(nested("0 + 1 * -(", "a", 100) + " = 1"));
    for depth in [101, 30_000] {
        assert_eq!(refusal(&nested("(", "a", depth)), "parentheses nest more than 100 deep at position 101");
    }
}

#[test]
fn flat_chains_are_not_deep() {
    for (link, count, end) in [
        ("a=2 OR ", 9000, "a=1"),
        ("(a=1) AND ", 6000, "TRUE"),
        ("1+", 30_000, "a = 30001"),
        ("a*", 30_000, "a = 1"),
        ("NOT ", 16_001, "a = 2"),
        ("-", 60_001, "a = -1"),
    ] {
        assert!(selects_on_a_small_stack(link.repeat(count) + end), "{link}");
    }
}

#[test]
fn a_long_list_finds_its_members() {
    let list: Vec<_> = (0..8000).map(|number| format!("'{number}'")).collect();
    let selector = format!("a IN ({})", list.join(","));
    assert!(selects(&selector, &with_headers([("a", "7999".into())])));
    assert!(!selects(&selector, &with_headers([("a", "8000".into())])));
}

#[test]
fn a_selector_has_at_most_64_kib() {
    assert!(selects(&(" ".repeat(65_532) + "TRUE"), &with_headers([])));
    assert_eq!(refusal(&(" ".repeat(65_535) + "é")), "the selector passes its limit of 65536 bytes at position 65536");
}

#[test]
fn searching_patterns_are_limited_in_width_and_number() {
    let gapped = |width: usize| format!("a LIKE '%{}b%'", "_".repeat(width - 1));
    assert!(selects(&gapped(128), &with_headers([("a", Value::String("a".repeat(127) + "b"))])));
    assert!(!selects(&gapped(128), &with_headers([("a", Value::String("a".repeat(126) + "b"))])));
    assert!(refusal(&gapped(129)).ends_with("128 characters between two `%` at position 8"));

    let searches = |count: usize| "a LIKE '%b%' OR ".repeat(count) + "a LIKE 'c%'";
    assert!(selects(&searches(256), &with_headers([("a", "c".into())])));
    assert_eq!(refusal(&searches(257)), "more than 256 patterns have text between two `%` at position 4104");
}

#[test]
fn the_worst_patterns_read_a_large_header_once() {
    let large = with_headers([("a", Value::String("a".repeat(100 * 1024)))]);
    let started = Instant::now();
    for stem in [
        "%a".repeat(30_000),
        "%a_".repeat(20_000),
        "%".to_owned() + &"a".repeat(50_000),
        "%".to_owned() + &"a_".repeat(63),
    ] {
        assert!(!selects(&format!("a LIKE '{stem}b%'"), &large));
        assert!(selects(&format!("a LIKE '{stem}a%'"), &large));
    }
    // Loose enough for a busy machine; a quadratic matcher takes billions of steps here.
    assert!(started.elapsed() < Duration::from_secs(10));
}
