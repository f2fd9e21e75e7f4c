//! What a node tells a client in the engine's place, and where in the engine's output that may go.

use bytes::{Buf, Bytes};
use crossdock_session::Wire;
use crossdock_stomp::relay::FrameEnd;

use crate::net::connections::Service;

/// A frame is held back until it is whole, unless it is larger than this.
const MAX_HELD_BYTES: usize = 256 * 1024;

#[derive(Clone, Copy)]
pub(super) enum Cause {
    NoLeader,
    LeaderLost,
    Draining,
}

impl Cause {
    /// Short enough for a WebSocket's close frame, and with nothing that STOMP or JSON would escape.
    pub(super) fn text(self) -> &'static str {
        match self {
            Self::NoLeader => "this node is in touch with no leader of its cluster; try again, or another node",
            Self::LeaderLost => {
                "the cluster is failing over; what was not confirmed may or may not have taken effect; connect again"
            }
            Self::Draining => {
                "this node is draining; what was not confirmed may or may not have taken effect; use another node"
            }
        }
    }

    /// A native client needs none: it connects again, and finds out for itself what has taken effect.
    pub(super) fn farewell(self, service: Service, has_begun: bool) -> Bytes {
        let mut wire = Wire::default();
        match service {
            Service::Amqp => crossdock_amqp::relay::farewell(self.text(), &mut wire),
            Service::Stomp => crossdock_stomp::relay::farewell(self.text(), &mut wire),
            Service::WebSocket if has_begun => crossdock_websocket::relay::farewell(self.text(), &mut wire),
            Service::WebSocket | Service::Http if !has_begun => {
                let body = format!(r#"{{"status":"failed","error":"service_unavailable","reason":"{}"}}"#, self.text());
                let head = "HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\ncontent-type: application/json";
                wire.put(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes());
            }
            _ => {}
        }
        wire.copy_to_bytes(wire.len())
    }
}

/// Follows the frames of the engine's output.
pub(super) struct Frames {
    service: Service,
    /// The rest of a large frame that has been passed on in part.
    unfinished: Option<FrameEnd>,
}

impl Frames {
    pub(super) fn new(service: Service) -> Self {
        Self { service, unfinished: None }
    }

    pub(super) fn is_between_frames(&self) -> bool {
        self.unfinished.is_none()
    }

    /// How much of `output` to pass on now. The next call's `output` starts after that.
    pub(super) fn pass(&mut self, output: &[u8]) -> usize {
        let mut rest = output;
        while !rest.is_empty() {
            let is_begun = self.unfinished.is_some();
            let end = match self.unfinished.take().or_else(|| self.frame_end(rest)) {
                Some(FrameEnd::AtNul) => {
                    rest.iter().position(|byte| *byte == 0).map_or(FrameEnd::AtNul, |at| FrameEnd::After(at + 1))
                }
                Some(end) => end,
                None => break,
            };
            self.unfinished = match end {
                FrameEnd::After(len) if len <= rest.len() => {
                    rest = &rest[len..];
                    continue;
                }
                _ if !is_begun && rest.len() < MAX_HELD_BYTES => break,
                FrameEnd::After(len) => Some(FrameEnd::After(len - rest.len())),
                FrameEnd::AtNul => Some(FrameEnd::AtNul),
            };
            rest = &[];
        }
        output.len() - rest.len()
    }

    fn frame_end(&self, output: &[u8]) -> Option<FrameEnd> {
        match self.service {
            Service::Amqp => crossdock_amqp::relay::frame_len(output).map(FrameEnd::After),
            Service::Stomp => crossdock_stomp::relay::frame_end(output),
            Service::WebSocket => crossdock_websocket::relay::frame_len(output).map(FrameEnd::After),
            Service::Http | Service::Native => Some(FrameEnd::After(output.len())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds the frames in steps, and checks that whenever a farewell could follow, a frame has just ended.
    fn follow(service: Service, frames: &[Vec<u8>], step: usize) {
        let (all, mut follower, mut passed) = (frames.concat(), Frames::new(service), 0);
        let ends: Vec<_> = (0..=frames.len()).map(|count| frames[..count].iter().map(Vec::len).sum()).collect();
        for arrived in (0..all.len()).step_by(step).chain([all.len()]) {
            passed += follower.pass(&all[passed..arrived]);
            assert_eq!(follower.is_between_frames(), ends.contains(&passed), "after {passed} bytes");
            assert!(arrived - passed < MAX_HELD_BYTES && ends.iter().all(|end| *end <= passed || *end > arrived));
        }
        assert_eq!(passed, all.len());
    }

    #[test]
    fn small_frames_are_passed_on_whole_however_they_arrive() {
        let farewell = |service| Cause::LeaderLost.farewell(service, true).to_vec();
        follow(Service::Amqp, &[farewell(Service::Amqp), b"\x08\0\0\0\0\0\0\xCE".into()], 1);
        let upgrade = b"HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\n\r\n".into();
        follow(Service::WebSocket, &[upgrade, b"\x81\x02Hi".into(), farewell(Service::WebSocket)], 1);
        let stomp = [&b"\n"[..], b"MESSAGE\ncontent-length:3\n\n\0\n\n\0", b"\n", b"MESSAGE\na:b\n\ntext\n\n\0"];
        follow(Service::Stomp, &[&stomp.map(Vec::from)[..], &[farewell(Service::Stomp)]].concat(), 1);
    }

    #[test]
    fn a_large_frame_is_passed_on_in_parts_with_no_farewell_inside() {
        let large = |head: &str, filler| [head.as_bytes(), &vec![filler; 1_000_000], b"\0"].concat();
        follow(Service::Stomp, &[large("MESSAGE\ncontent-length:1000000\n\n", 0), large("MESSAGE\n\n", b'\n')], 50_001);
    }
}
