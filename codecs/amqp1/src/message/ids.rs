//! Message and correlation ids. One that other protocols have no type for is marked text, as in AMQP's JMS mapping, so
//! that a reply from any of them brings the same id back.

use crossdock_message::Value;

use crate::encoding::{Item, Put, code};
use crate::mapping::{ULONG_PREFIX, UUID_PREFIX};

pub(super) fn read(id: Item<'_>) -> Option<Value> {
    Some(match id.to_value().ok()? {
        Value::Null => return None,
        Value::String(uuid) if id.code == code::UUID => Value::String(format!("{UUID_PREFIX}{uuid}")),
        Value::U64(number) => Value::String(format!("{ULONG_PREFIX}{number}")),
        other => other,
    })
}

impl Put<'_> {
    pub(super) fn id(&mut self, id: &Value) -> &mut Self {
        let marked = |prefix| id.as_str()?.strip_prefix(prefix);
        match id {
            _ if let Some(Ok(uuid)) = marked(UUID_PREFIX).map(uuid::Uuid::try_parse) => {
                self.fixed(code::UUID, uuid.as_bytes())
            }
            _ if let Some(Ok(number)) = marked(ULONG_PREFIX).map(str::parse) => self.ulong(number),
            Value::U64(_) | Value::Bytes(_) => self.value(id),
            other => self.string(&crossdock_stomp::client_side::header_text(other)),
        }
    }
}
