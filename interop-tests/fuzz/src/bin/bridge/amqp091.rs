#[path = "../../../../../bridge/src/endpoints/amqp091/inbound.rs"]
mod inbound;
#[path = "../../../../../bridge/src/endpoints/amqp091/properties.rs"]
mod properties;
#[path = "../../../../../bridge/src/endpoints/amqp091/values.rs"]
mod values;

use amq_protocol::frame::{AMQPFrame, parse_frame};
use amq_protocol::protocol::basic::{gen_properties, parse_properties};
use inbound::Inbound;

use crate::{MAX_MESSAGES, Parcel};

const FRAME_MAX: usize = 8192;

/// The frames are parsed as lapin does it.
pub(crate) fn read(parts: &[&[u8]]) -> Vec<Parcel> {
    let (passed, is_sound) = pass(parts);
    let (passed_of_whole, is_whole_sound) = pass(&[&parts.concat()]);
    assert!(is_sound == is_whole_sound && passed == passed_of_whole);
    let (mut rest, mut parcels) = (&passed[..], Vec::new());
    while parcels.len() < MAX_MESSAGES
        && let Ok((after, frame)) = parse_frame(rest)
    {
        if let AMQPFrame::Header(_, header) = frame {
            parcels.push(properties::decode(&header.properties, after.to_vec()));
        }
        rest = after;
    }
    parcels
}

/// Gives what reaches lapin, and whether that ended without an error.
fn pass(parts: &[&[u8]]) -> (Vec<u8>, bool) {
    let (mut inbound, mut passed, mut out) = (Inbound::new(tokio::sync::oneshot::channel().0), Vec::new(), [0; 512]);
    for part in parts {
        inbound.space().extend_from_slice(part);
        loop {
            match inbound.take(&mut out) {
                Ok(0) => break,
                Ok(count) => passed.extend_from_slice(&out[..count]),
                Err(_) => return (passed, false),
            }
        }
    }
    (passed, true)
}

pub(crate) fn write(parcel: &Parcel) {
    let Ok(content) = properties::encode(parcel, FRAME_MAX) else { return };
    let written = gen_properties(&content.properties)(Vec::new().into()).expect("lapin can send it").into_inner().0;
    assert!(parse_properties(&written[..]).expect("AMQP 0-9-1 is well-formed").0.is_empty());
}
