//! What selectors mean: the specification's examples, Java's numbers, and untyped headers.

use crossdock_message::*;

use crate::fixture::*;

#[test]
fn a_blank_selector_selects_everything() {
    assert!(selects("", &with_headers([])) && selects(" \t\r\n\x0c", &with_headers([])));
}

#[test]
fn the_specifications_examples_hold() {
    let headers =
        [("color", Value::from("blue")), ("weight", 2600.into()), ("age", 15.into()), ("Country", "UK".into())];
    let properties = Properties {
        message_type: Some("car".into()),
        headers: headers.into_iter().collect(),
        ..Properties::default()
    };
    let car = message(Annotations::default(), properties);
    assert_all(
        Some(true),
        &car,
        &[
            "JMSType = 'car' AND color = 'blue' AND weight > 2500",
            "age BETWEEN 15 AND 19",
            "Country IN ('UK', 'US', 'France')",
            "prop_name IS NULL",
        ],
    );
    assert_all(
        Some(false),
        &car,
        &["age NOT BETWEEN 15 AND 19", "Country NOT IN ('UK', 'US')", "prop_name IS NOT NULL"],
    );
    assert_all(
        None,
        &car,
        &["phone LIKE '12%3'", "phone NOT LIKE '12%3'", "x IN ('a')", "x NOT IN ('a')", "x + 1 = 2", "x = x", "x"],
    );
    assert_all(Some(false), &with_headers([("NumberOfOrders", "2".into())]), &["NumberOfOrders > 1"]);

    for (pattern, matching, other) in [
        ("'12%3'", "123", "1234"),
        ("'12%3'", "12993", "12"),
        ("'l_se'", "lose", "loose"),
        (r"'\_%' ESCAPE '\'", "_foo", "bar"),
    ] {
        let selector = format!("word LIKE {pattern}");
        assert!(selects(&selector, &with_headers([("word", matching.into())])), "{selector}");
        assert!(!selects(&selector, &with_headers([("word", other.into())])), "{selector}");
    }
}

#[test]
fn logic_has_three_values() {
    let (t, f, u) = (Some(true), Some(false), None);
    let operands = ["TRUE", "FALSE", "missing"];
    for (operator, table) in [("AND", [[t, f, u], [f, f, f], [u, f, u]]), ("OR", [[t, t, t], [t, f, u], [t, u, u]])] {
        let outcomes =
            operands.map(|left| operands.map(|right| truth(&format!("{left} {operator} {right}"), &with_headers([]))));
        assert_eq!(outcomes, table, "{operator}");
    }
}

#[test]
fn literals_follow_java() {
    let equal = [
        "0x1F = 31",
        "0XfFL = 255",
        "017 = 15",
        "0_17 = 15",
        "0b101 = 5",
        "1__000L = 1000",
        "0 = 00",
        "0xE+1 = 15",
        "7. = 7",
        ".5 = 0.5",
        "7E3 = 7000",
        "-57.9E2 = -5790",
        "+6.2 = 62e-1",
        "2f = 2D",
        "09.5 = 9.5",
        "0e999 = 0",
        "0x1.8p1 = 3",
        "0x.8P-1f = 0.25",
        "0x1p-1074 = 4.9e-324",
        "0xFFFFFFFFFFFFFFFF = -1",
        "-9223372036854775808 = -9223372036854775807 - 1",
        "'it''s' <> 'its'",
        "'' = ''",
        "true = TrUe",
    ];
    assert_all(Some(true), &with_headers([]), &equal);
}

#[test]
fn arithmetic_promotes_and_wraps_as_in_java() {
    let numbers = with_headers([
        ("int", Value::I32(i32::MAX)),
        ("byte", Value::I8(127)),
        ("float", Value::F32(1.1)),
        ("huge", Value::U64(u64::MAX)),
        ("price", Value::Decimal { digits: 250, scale: 2 }),
        ("time", Value::Timestamp(Timestamp::from_secs(2))),
    ]);
    let true_ones = [
        "7 / 2 = 3",
        "-7 / 2 = -3",
        "7 / 2.0 = 3.5",
        "byte + byte = 254",
        "int + byte < 0",
        "int + 1 > int",
        "float = 1.1f",
        "float <> 1.1",
        "16777217 = 16777216f",
        "9007199254740993 > 9007199254740992",
        "9223372036854775807 + 1 < 0",
        "-9223372036854775808 / -1 < 0",
        "1.0 / 0 > 1e308",
        "0.0 / 0 <> 0.0 / 0",
        "huge > 9223372036854775807",
        "price = 2.5",
        "time = 2000",
    ];
    assert_all(Some(true), &numbers, &true_ones);
    assert_all(Some(false), &numbers, &["0.0 / 0 = 0.0 / 0", "0.0 / 0 NOT BETWEEN 1 AND 2"]);
    assert_all(None, &numbers, &["1 / 0 = 1", "int / (byte - byte) <> 1"]);
}

#[test]
fn unlike_types_compare_as_false() {
    let typed = with_headers([
        ("n", 1.into()),
        ("s", "1".into()),
        ("t", "true".into()),
        ("raw", Value::Bytes(vec![1])),
        ("void", Value::Null),
    ]);
    let false_ones = [
        "s = 1",
        "s <> 1",
        "n = '1'",
        "t = TRUE",
        "t",
        "s + 0 = 1",
        "s <= s",
        "n LIKE '%'",
        "n IN ('1')",
        "raw = raw",
        "raw IS NULL",
        "void IS NOT NULL",
        "1 = 'a'",
    ];
    assert_all(Some(false), &typed, &false_ones);
}

#[test]
fn untyped_text_becomes_what_the_other_side_needs() {
    let stomp = with_headers([
        ("ten", untyped("10")),
        ("padded", untyped("010")),
        ("nine", untyped("9")),
        ("flag", untyped("TRUE")),
        ("word", untyped("red")),
    ]);
    assert_all(
        Some(true),
        &stomp,
        &[
            "ten = 10",
            "ten = '10'",
            "padded = 10",
            "ten > nine",
            "ten <> padded",
            "ten / 4 = 2",
            "-ten = -10.0",
            "flag",
            "flag != FALSE",
        ],
    );
    assert_all(Some(false), &stomp, &["word = 1", "word <> 1", "word", "ten = TRUE", "flag = 'true'"]);
}

#[test]
fn identifiers_are_javas_or_quoted() {
    for (written, name) in [
        ("$a_1", "$a_1"),
        ("größe", "größe"),
        ("€", "€"),
        ("名前", "名前"),
        ("नमस्ते", "नमस्ते"),
        ("android", "android"),
        (r#""x-tenant""#, "x-tenant"),
        (r#""not""#, "not"),
        (r#""a""b""#, "a\"b"),
    ] {
        assert!(selects(&format!("{written}=1"), &with_headers([(name, 1.into())])), "{written}");
    }
}

#[test]
fn stomp_parcels_are_selected_as_activemq_selects_them() {
    let parcel = |headers: &[(&str, &str)]| with_headers(headers.iter().map(|(name, value)| (*name, untyped(value))));
    let parcels = [
        ('a', parcel(&[("colour", "red"), ("weight", "10"), ("code", "AB_1"), ("fragile", "true")])),
        ('b', parcel(&[("colour", "blue"), ("weight", "9"), ("code", "ABX1"), ("fragile", "false")])),
        ('c', parcel(&[("colour", "Red"), ("weight", "250"), ("code", "50%"), ("owner", "O'Hara")])),
        ('d', parcel(&[])),
    ];
    for (selector, expected) in [
        ("colour = 'red'", "a"),
        ("colour <> 'red'", "bc"),
        ("owner = 'O''Hara'", "c"),
        ("Colour = 'red'", ""),
        ("weight > 9", "ac"),
        ("weight <= 9.5", "b"),
        ("weight = 250", "c"),
        ("weight > -1E1", "abc"),
        ("weight > 2 + 4 * 2", "c"),
        ("weight = (50 - 5) / 5", "b"),
        ("fragile = TRUE", "a"),
        ("fragile = false", "b"),
        ("weight BETWEEN 9 AND 10", "ab"),
        ("weight NOT BETWEEN 9 AND 10", "c"),
        ("colour IN ('red', 'blue')", "ab"),
        ("colour not in ('red', 'green')", "bc"),
        ("code LIKE 'AB_1'", "ab"),
        ("code LIKE 'AB!_1' ESCAPE '!'", "a"),
        ("code LIKE '%!%' ESCAPE '!'", "c"),
        ("code NOT LIKE 'A%'", "c"),
        ("code LIKE 'AB.1'", ""),
        ("code LIKE 'B%'", ""),
        ("colour IS NULL", "d"),
        ("owner IS NOT NULL", "c"),
        ("NOT (weight > 9)", "b"),
        ("weight > 9 OR NOT (weight > 9)", "abc"),
        ("weight > 9 OR colour IS NULL", "acd"),
        ("NOT (weight > 9 AND colour IS NOT NULL)", "bd"),
        ("colour = 'blue' OR colour = 'red' AND weight > 99", "b"),
        ("(colour = 'blue' OR colour = 'red') AND weight > 9", "a"),
    ] {
        let selected: String =
            parcels.iter().filter(|(_, parcel)| selects(selector, parcel)).map(|(name, _)| name).collect();
        assert_eq!(selected, expected, "{selector}");
    }
}
