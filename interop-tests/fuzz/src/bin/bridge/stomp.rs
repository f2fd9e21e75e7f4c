#[path = "../../../../../bridge/src/endpoints/stomp/dialect.rs"]
mod dialect;
#[path = "../../../../../bridge/src/endpoints/stomp/translate.rs"]
mod translate;

use bytes::BytesMut;
use crossdock_stomp::client_side::{BrokerReader, ClientFrame, Kind, Version};
use dialect::Dialect::{self, ActiveMq, Artemis, Crossdock, Other, RabbitMq};

use crate::endpoints::MAX_BODY_BYTES;
use crate::{MAX_MESSAGES, Parcel};

pub(crate) fn read(parts: &[&[u8]]) -> Vec<Parcel> {
    let (mut reader, mut unread) = (BrokerReader::new(MAX_BODY_BYTES), BytesMut::from(&parts.concat()[..]));
    let (mut dialect, mut parcels) = (Other, Vec::new());
    while parcels.len() < MAX_MESSAGES
        && let Ok(Some(frame)) = reader.read(&mut unread)
    {
        match frame.kind {
            Kind::Connected => dialect = Dialect::of(frame.header("server").unwrap_or_default()),
            Kind::Message => {
                dialect.stable_id(&frame);
                parcels.push(translate::parcel(frame, dialect));
            }
            Kind::Receipt | Kind::Error => {}
        }
    }
    parcels
}

/// It is written as a MESSAGE, so that a client's reader can read it back.
pub(crate) fn write(parcel: &Parcel) {
    let dialect = [ActiveMq, Artemis, RabbitMq, Crossdock, Other][parcel.body.len() % 5];
    let version = [Version::V1_0, Version::V1_1, Version::V1_2][parcel.body.len() % 3];
    let mut written = BytesMut::from(translate::finish_send(ClientFrame::new(version, "MESSAGE"), dialect, parcel));
    let read = BrokerReader::new(MAX_BODY_BYTES).read(&mut written).expect("STOMP is well-formed");
    assert_eq!(read.expect("the frame is whole").body, parcel.body);
    assert!(written.is_empty(), "one message has become several frames");
}
