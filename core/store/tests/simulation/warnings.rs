//! Keeps each thread's warnings and errors, because some damage is told of only in the log.

use std::cell::RefCell;
use std::fmt::{Debug, Write};
use std::ops::Range;
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

thread_local! {
    static LINES: RefCell<Vec<String>> = RefCell::default();
}

/// Forgets this thread's lines.
pub(crate) fn start() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Listener).expect("there is no other subscriber"));
    LINES.take();
}

pub(crate) fn mention(text: &str) -> bool {
    LINES.with_borrow(|lines| lines.iter().any(|line| line.contains(text)))
}

/// The torn tails that starts have warned of, in the files whose names end so.
pub(crate) fn erased(file: &str) -> Vec<Range<usize>> {
    let range = |line: &String| {
        let (offset, bytes) = line.split_once(&format!("{file} offset="))?.1.split_once(" bytes=")?;
        let offset = offset.parse().ok().filter(|_| line.contains("erasing a torn tail"))?;
        Some(offset..offset + bytes.parse::<usize>().ok()?)
    };
    LINES.with_borrow(|lines| lines.iter().filter_map(range).collect())
}

struct Listener;

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| _ = write!(line, " {field}={value:?}"));
        LINES.with_borrow_mut(|lines| lines.push(line));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
