//! What a trunk's two ends say to each other. It goes as requests and replies of a session that no client can have.

use crossdock_session::{Answer, Command, Event, EventKind, Reply, Request, RequestId, SessionId};

const SESSION: SessionId = SessionId(u32::MAX);

/// For the leader's [`Metered`](super::Metered).
#[derive(Clone, Copy)]
pub(super) enum Prompt {
    /// The client's node has passed on deliveries of this cost.
    Passed(u64),
    /// From the leader's own end, which has read so many more bytes.
    Read(u64),
    /// Likewise: the engine is stopping.
    Leave,
}

/// For the client's node.
#[derive(Clone, Copy)]
pub(super) enum Report {
    /// The first so many requests are answered and durable.
    AtRest { requests: u64, holds_deliveries: bool },
    /// The engine has room for more, after so many bytes in all.
    Taken(u64),
    /// The engine is stopping, and all that it has delivered came before this.
    Left,
}

impl Prompt {
    pub(super) fn into_request(self) -> Request {
        let (number, command) = match self {
            Self::Passed(cost) => (cost, Command::Ping),
            Self::Read(bytes) => (bytes, Command::SetPaused(false)),
            Self::Leave => (0, Command::Close),
        };
        Request { session: SESSION, id: RequestId(number), answer: Answer::OnFailure, command }
    }

    #[inline]
    pub(super) fn of(request: &Request) -> Option<Self> {
        (request.session == SESSION).then_some(match request.command {
            Command::Ping => Self::Passed(request.id.0),
            Command::Close => Self::Leave,
            _ => Self::Read(request.id.0),
        })
    }
}

impl Report {
    pub(super) fn into_event(self) -> Event {
        let (number, reply) = match self {
            Self::AtRest { requests, holds_deliveries } => (requests << 1 | u64::from(holds_deliveries), Reply::Done),
            Self::Taken(bytes) => (0, Reply::Removed(bytes)),
            Self::Left => (0, Reply::Empty),
        };
        Event { session: SESSION, kind: EventKind::Reply(RequestId(number), reply) }
    }

    #[inline]
    pub(super) fn of(event: &Event) -> Option<Self> {
        let (SESSION, EventKind::Reply(RequestId(number), reply)) = (event.session, &event.kind) else { return None };
        Some(match reply {
            Reply::Done => Self::AtRest { requests: number >> 1, holds_deliveries: number & 1 == 1 },
            Reply::Removed(bytes) => Self::Taken(*bytes),
            _ => Self::Left,
        })
    }
}
