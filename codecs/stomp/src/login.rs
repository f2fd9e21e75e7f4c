//! CONNECT and CONNECTED: the version, the heart-beats and who the client is. Every header is optional.

use std::time::{Duration, Instant};

use crossdock_message::{Name, Table};
use crossdock_session::{
    Command, Credentials, Heartbeat, IfUnknown, OnFailure, Request, Secret, SessionId, Wire, unique_name,
};

use crate::escape::Version;
use crate::fault::{Fault, quote};
use crate::frame::Head;
use crate::header::Key;
use crate::requests::{Purpose, SESSION};

/// Keeps a client from making the broker spin.
const MIN_HEARTBEAT_MILLIS: u32 = 100;
/// However short the interval, a beat may be this late.
const MIN_GRACE: Duration = Duration::from_secs(1);

/// What the two sides have agreed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) version: Version,
    /// Zero for never, as on the wire.
    speak_millis: u32,
    hear_millis: u32,
}

/// Also gives the client id.
pub(crate) fn connect(head: &Head<'_>, requests: &mut Vec<Request>) -> Result<(Terms, Option<Name>), Fault> {
    let version = choose_version(head)?;
    let head = Head { version, ..*head };
    // Clients that offer heart-beats send none once they learn that the version is 1.0.
    let (hear_millis, speak_millis) = if version == Version::V1_0 { (0, 0) } else { heartbeats(&head)? };

    let [user, password, host] = [Key::Login, Key::Passcode, Key::Host].map(|key| head.get(key).unwrap_or_default());
    let credentials = if user.is_empty() && password.is_empty() {
        Credentials::Anonymous
    } else {
        Credentials::Password { user: user.into(), password: Secret(password.as_bytes().to_vec()) }
    };
    let virtual_host = if host.is_empty() { "/".into() } else { host.into() };
    let client_id = head.name(Key::ClientId)?;
    // Many clients fill `host` in with the name that they dialled.
    let attach = Command::Attach {
        virtual_host,
        if_unknown: IfUnknown::TakeOnly,
        client_id: client_id.clone(),
        client_properties: Table::new(),
    };
    requests.extend([
        Purpose::Unwatched.request(SessionId::CONNECTION, Command::LogIn(Box::new(credentials))),
        Purpose::Unwatched.request(SessionId::CONNECTION, attach),
        Purpose::LogIn.request(SESSION, Command::Open(OnFailure::Halt)),
    ]);
    Ok((Terms { version, speak_millis, hear_millis }, client_id))
}

fn choose_version(head: &Head<'_>) -> Result<Version, Fault> {
    let Some(offer) = head.raw(Key::AcceptVersion) else { return Ok(Version::V1_0) };
    let is_offered = |version: &Version| offer.split(',').any(|offered| offered.trim() == version.as_str());
    Version::ALL.into_iter().rfind(is_offered).ok_or_else(|| Fault::NoCommonVersion(quote(offer)))
}

/// How often the client will speak, and how often it wants to hear.
fn heartbeats(head: &Head<'_>) -> Result<(u32, u32), Fault> {
    let Some(offer) = head.raw(Key::HeartBeat) else { return Ok((0, 0)) };
    let interval = |text: &str| match text.trim().parse::<u64>().ok()? {
        0 => Some(0),
        millis => Some(u32::try_from(millis).unwrap_or(u32::MAX).max(MIN_HEARTBEAT_MILLIS)),
    };
    offer
        .split_once(',')
        .and_then(|(speaks, hears)| interval(speaks).zip(interval(hears)))
        .ok_or_else(|| head.invalid(Key::HeartBeat, "two numbers of milliseconds, such as 10000,10000"))
}

impl Terms {
    pub(crate) fn write_connected(self, wire: &mut Wire) {
        let frame = format!(
            "CONNECTED\nversion:{}\nsession:{}\nserver:Crossdock/{}\nheart-beat:{},{}\n\n\0",
            self.version.as_str(),
            unique_name("session-"),
            env!("CARGO_PKG_VERSION"),
            self.speak_millis,
            self.hear_millis,
        );
        wire.put(frame.as_bytes());
        wire.end_frame();
    }

    pub(crate) fn heartbeat(self, now: Instant) -> Heartbeat {
        let interval = |millis: u32| (millis > 0).then(|| Duration::from_millis(millis.into()));
        // Speaking a little early suits clients that allow no grace.
        let speak_every = interval(self.speak_millis).map(|interval| interval - interval / 10);
        let give_up_after = interval(self.hear_millis).map(|interval| interval + interval.max(MIN_GRACE));
        Heartbeat::new(now, speak_every, give_up_after)
    }
}
