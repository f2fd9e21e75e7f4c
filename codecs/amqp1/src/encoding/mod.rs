//! The type system's encoding (section 1.6).
//!
//! `serde_amqp` bounds neither depth nor memory, and would copy every message that it reads. This borrows, and looks
//! only as deep as it is asked to.

mod read;
mod value;
mod write;

pub use read::{Fields, Item, Malformed, take_content, take_length, unsigned};
pub(crate) use read::{Outline, Result};
pub(crate) use write::Put;

/// The constructors that more than one place names. A wide form is the narrow one with [`WIDE`] set.
pub mod code {
    pub const DESCRIBED: u8 = 0x00;
    pub const NULL: u8 = 0x40;
    pub const EMPTY_LIST: u8 = 0x45;
    pub const TIMESTAMP: u8 = 0x83;
    pub const UUID: u8 = 0x98;
    pub const BINARY: u8 = 0xa0;
    pub const STRING: u8 = 0xa1;
    pub const SYMBOL: u8 = 0xa3;
    pub const LIST: u8 = 0xc0;
    pub const MAP: u8 = 0xc1;
    pub const ARRAY: u8 = 0xe0;
    pub const WIDE: u8 = 0x10;
}

macro_rules! descriptors {
    ($($constant:ident = $code:literal $name:literal,)*) => {
        /// Those of the described types that the broker knows.
        pub mod descriptor {
            $(pub const $constant: u64 = $code;)*

            pub fn named(name: &[u8]) -> Option<u64> {
                [$(($name, $code)),*].into_iter().find(|(known, _)| known.as_bytes() == name).map(|(_, code)| code)
            }
        }
    };
}

descriptors! {
    OPEN = 0x10 "amqp:open:list",
    BEGIN = 0x11 "amqp:begin:list",
    ATTACH = 0x12 "amqp:attach:list",
    FLOW = 0x13 "amqp:flow:list",
    TRANSFER = 0x14 "amqp:transfer:list",
    DISPOSITION = 0x15 "amqp:disposition:list",
    DETACH = 0x16 "amqp:detach:list",
    END = 0x17 "amqp:end:list",
    CLOSE = 0x18 "amqp:close:list",
    ERROR = 0x1d "amqp:error:list",
    RECEIVED = 0x23 "amqp:received:list",
    ACCEPTED = 0x24 "amqp:accepted:list",
    REJECTED = 0x25 "amqp:rejected:list",
    RELEASED = 0x26 "amqp:released:list",
    MODIFIED = 0x27 "amqp:modified:list",
    SOURCE = 0x28 "amqp:source:list",
    TARGET = 0x29 "amqp:target:list",
    COORDINATOR = 0x30 "amqp:coordinator:list",
    DECLARE = 0x31 "amqp:declare:list",
    DISCHARGE = 0x32 "amqp:discharge:list",
    DECLARED = 0x33 "amqp:declared:list",
    TRANSACTIONAL_STATE = 0x34 "amqp:transactional-state:list",
    SASL_MECHANISMS = 0x40 "amqp:sasl-mechanisms:list",
    SASL_INIT = 0x41 "amqp:sasl-init:list",
    SASL_CHALLENGE = 0x42 "amqp:sasl-challenge:list",
    SASL_RESPONSE = 0x43 "amqp:sasl-response:list",
    SASL_OUTCOME = 0x44 "amqp:sasl-outcome:list",
    HEADER = 0x70 "amqp:header:list",
    DELIVERY_ANNOTATIONS = 0x71 "amqp:delivery-annotations:map",
    MESSAGE_ANNOTATIONS = 0x72 "amqp:message-annotations:map",
    PROPERTIES = 0x73 "amqp:properties:list",
    APPLICATION_PROPERTIES = 0x74 "amqp:application-properties:map",
    DATA = 0x75 "amqp:data:binary",
    SEQUENCE = 0x76 "amqp:amqp-sequence:list",
    VALUE = 0x77 "amqp:amqp-value:*",
    FOOTER = 0x78 "amqp:footer:map",
    NO_LOCAL_FILTER = 0x0000_468c_0000_0003 "apache.org:no-local-filter:list",
    SELECTOR_FILTER = 0x0000_468c_0000_0004 "apache.org:selector-filter:string",
}
