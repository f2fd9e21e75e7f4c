//! The engine's alarms, in words.

use crossdock_engine::Alarm;

/// As RabbitMQ names it, where it has a name.
pub(super) fn resource(alarm: &Alarm) -> &'static str {
    match alarm {
        Alarm::Memory => "memory",
        Alarm::Disk => "disk",
        Alarm::Store(_) => "store",
    }
}

/// It leaves out a store's own words, which may name a host or a path, and which the log has.
pub(super) fn cause(alarm: &Alarm) -> &'static str {
    match alarm {
        Alarm::Memory => "messages have reached `limits.memory`, and producers are blocked",
        Alarm::Disk => "the disk is down to `store.min-free-disk`, and persistent messages are refused",
        Alarm::Store(_) => "the store is unavailable, and confirms wait for it",
    }
}
