//! Messages with chosen properties, and a way to see all three truth values through `matches`.

use crossdock_message::*;

#[derive(Debug)]
struct Fixed(Properties);

impl Format for Fixed {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        self.0.clone()
    }
}

pub(crate) fn message(annotations: Annotations, properties: Properties) -> Message {
    Message::new(annotations, Box::leak(Box::new(Fixed(properties))), b"", b"")
}

pub(crate) fn with_headers<'a>(headers: impl IntoIterator<Item = (&'a str, Value)>) -> Message {
    message(Annotations::default(), Properties { headers: headers.into_iter().collect(), ..Properties::default() })
}

pub(crate) fn untyped(text: &str) -> Value {
    Value::Untyped(text.into())
}

#[track_caller]
pub(crate) fn selects(selector: &str, message: &Message) -> bool {
    match Selector::parse(selector) {
        Ok(selector) => selector.matches(&Probe::new(message)),
        Err(error) => panic!("{selector:.200}: {error}"),
    }
}

/// `None` for unknown, where neither the selector nor its negation selects.
#[track_caller]
pub(crate) fn truth(selector: &str, message: &Message) -> Option<bool> {
    let (plain, negated) = (selects(selector, message), selects(&format!("NOT ({selector})"), message));
    assert!(!(plain && negated), "{selector} is both true and false");
    (plain || negated).then_some(plain)
}

#[track_caller]
pub(crate) fn assert_all(expected: Option<bool>, message: &Message, selectors: &[&str]) {
    for selector in selectors {
        assert_eq!(truth(selector, message), expected, "{selector}");
    }
}

#[track_caller]
pub(crate) fn refusal(selector: &str) -> String {
    Selector::parse(selector).expect_err("should be refused").to_string()
}
