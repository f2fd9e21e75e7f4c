//! The transport against tungstenite's client, over an in-memory pipe.

#[path = "../../test_splits.rs"]
mod test_splits;

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use crossdock_message::{Blob, CHUNK_BYTES, Extent, Format, FormatTag, Properties};
use crossdock_session::{Limits, Transport, Wire};
use crossdock_websocket::{Carried, WebSocket, accept, connect};
use futures_util::{FutureExt, SinkExt, StreamExt};
use test_splits::assert_splits_change_nothing;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, DuplexStream, ReadBuf, duplex};
use tokio_tungstenite::{WebSocketStream, client_async};
use tungstenite::Message;
use tungstenite::protocol::frame::coding::CloseCode;

type Server = WebSocket<DuplexStream>;
type Client = WebSocketStream<DuplexStream>;

const UPGRADE: &str = "Host: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
    Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n";

/// A chunk of each letter.
#[derive(Debug)]
struct Letters;

impl Blob for Letters {
    fn read_chunk(&self, index: u64) -> io::Result<Bytes> {
        Ok(vec![b'a' + index as u8; CHUNK_BYTES].into())
    }
}

#[derive(Debug)]
struct Plain;

impl Format for Plain {
    fn tag(&self) -> FormatTag {
        FormatTag(200)
    }

    fn decode(&self, _: &[u8]) -> Properties {
        Properties::default()
    }
}

async fn pair(pipe_bytes: usize) -> (Server, Client) {
    let (near, far) = duplex(pipe_bytes);
    let (server, client) = tokio::join!(accept(near, Limits::default(), |_| true), client_async("ws://h/ws", far));
    (server.unwrap(), client.unwrap().0)
}

async fn answer_to(request: &str) -> String {
    let (near, mut far) = duplex(1 << 16);
    far.write_all(request.as_bytes()).await.unwrap();
    let accepted = accept(near, Limits::default(), |_| true).await.is_ok();
    let mut answer = String::new();
    far.read_to_string(&mut answer).await.unwrap();
    assert_eq!(accepted, answer.starts_with("HTTP/1.1 101"));
    answer
}

fn wire_of(frames: &[&[u8]]) -> Wire {
    let mut wire = Wire::framed();
    for frame in frames {
        wire.put(frame);
        wire.end_frame();
    }
    wire
}

async fn write(server: &mut Server, frames: &[&[u8]]) {
    let mut wire = wire_of(frames);
    poll_fn(|cx| server.poll_write(cx, &mut wire)).await.unwrap();
}

async fn read(server: &mut Server) -> io::Result<BytesMut> {
    let mut input = BytesMut::new();
    assert_eq!(poll_fn(|cx| server.poll_read(cx, &mut input)).await?, input.len());
    Ok(input)
}

async fn next(client: &mut Client) -> Message {
    client.next().await.unwrap().unwrap()
}

#[tokio::test]
async fn the_best_offered_subprotocol_is_chosen_and_none_is_needed() {
    let offer = "Sec-WebSocket-Protocol: v10.stomp\r\nSec-WebSocket-Protocol: chat, v11.stomp\r\n";
    assert!(answer_to(&format!("GET /ws?a=b HTTP/1.1\r\n{UPGRADE}{offer}\r\n")).await.contains(": v11.stomp\r\n"));
    let answer = answer_to(&format!("GET /ws HTTP/1.1\r\n{UPGRADE}\r\n")).await;
    assert!(answer.starts_with("HTTP/1.1 101") && !answer.contains("stomp"));
}

#[tokio::test]
async fn any_other_request_is_told_what_the_port_is_for() {
    for (request, status) in [
        (format!("GET /stomp HTTP/1.1\r\n{UPGRADE}\r\n"), "404"),
        ("GET /ws HTTP/1.1\r\nHost: h\r\n\r\n".into(), "426"),
        ("CONNECT\n".into(), "400"),
        (format!("\r\nGET /ws HTTP/1.1\r\n{UPGRADE}\r\n"), "400"),
        (format!("GET /ws HTTP/1.1\r\nCookie: {}", "c".repeat(40_000)), "431"),
    ] {
        let answer = answer_to(&request).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")) && answer.contains("at the path /ws"), "{answer}");
    }
}

#[tokio::test]
async fn each_frame_is_one_message_and_is_text_only_if_it_can_be() {
    let (mut server, mut client) = pair(1024).await;
    let large = "🐢".repeat(100_001);
    let frames = [b"\n", large.as_bytes(), b"\xff\0"];
    let receive = async { [next(&mut client).await, next(&mut client).await, next(&mut client).await] };
    let ((), received) = tokio::join!(write(&mut server, &frames), receive);
    assert_eq!(received, [Message::text("\n"), Message::text(large), Message::binary(&b"\xff\0"[..])]);
}

#[tokio::test]
async fn a_frame_with_a_deferred_body_is_one_binary_message() {
    let (mut server, mut client) = pair(1024).await;
    let body = Extent::whole(Arc::new(Letters), CHUNK_BYTES + 5);
    let mut wire = wire_of(&[b"before"]);
    wire.put(b"head");
    wire.put_body(crossdock_message::Message::new(<_>::default(), &Plain, b"", b"").with_extent(body).body());
    for end in [&b"end"[..], b"after"] {
        wire.put(end);
        wire.end_frame();
    }
    let send = async {
        let mut deferred = wire.deferred().pop_front().unwrap();
        while deferred.rest.len > 0 {
            deferred.feed(deferred.rest.read(0).unwrap());
            poll_fn(|cx| server.poll_write(cx, &mut deferred.front)).await.unwrap();
        }
        poll_fn(|cx| server.poll_write(cx, &mut wire)).await.unwrap();
    };
    let receive = async { [next(&mut client).await, next(&mut client).await, next(&mut client).await] };
    let whole = format!("head{}bbbbbend", "a".repeat(CHUNK_BYTES));
    assert!(tokio::join!(send, receive).1 == [Message::text("before"), Message::binary(whole), Message::text("after")]);
}

#[tokio::test]
async fn a_peer_that_does_not_read_leaves_the_output_in_the_wire() {
    let (mut server, _client) = pair(1024).await;
    let mut wire = wire_of(&[&[b'x'; 1000][..]; 1000]);
    for _ in 0..100 {
        assert!(poll_fn(|cx| server.poll_write(cx, &mut wire)).now_or_never().is_none());
    }
    assert!(wire.len() > 900_000);
}

#[tokio::test]
async fn messages_are_joined_pings_answered_and_a_close_echoed() {
    let (mut server, mut client) = pair(1 << 16).await;
    write(&mut server, &[b"welcome"]).await;
    for message in [Message::text("a"), Message::Ping("p".into()), Message::text(""), Message::binary("b")] {
        client.send(message).await.unwrap();
    }
    assert_eq!(read(&mut server).await.unwrap(), "ab");
    client.send(Message::text("last")).await.unwrap();
    client.close(None).await.unwrap();
    assert_eq!(read(&mut server).await.unwrap(), "last");
    assert_eq!(read(&mut server).await.unwrap(), "");
    poll_fn(|cx| server.poll_close(cx)).await.unwrap();

    let received = [next(&mut client).await, next(&mut client).await, next(&mut client).await];
    assert_eq!(received, [Message::text("welcome"), Message::Pong("p".into()), Message::Close(None)]);
}

#[tokio::test]
async fn closing_sends_a_normal_close() {
    let (mut server, mut client) = pair(1024).await;
    poll_fn(|cx| server.poll_close(cx)).await.unwrap();
    assert!(matches!(next(&mut client).await, Message::Close(Some(close)) if close.code == CloseCode::Normal));
}

#[tokio::test]
async fn a_large_message_is_refused_before_the_login() {
    let (mut server, mut client) = pair(1 << 20).await;
    client.send(Message::binary(vec![0; 100_000])).await.unwrap();
    assert_eq!(read(&mut server).await.unwrap_err().kind(), io::ErrorKind::InvalidData);
    assert!(matches!(next(&mut client).await, Message::Close(Some(close)) if close.code == CloseCode::Size));
}

#[tokio::test]
async fn a_large_message_right_behind_the_login_is_taken_in_batches() {
    let (mut server, mut client) = pair(1 << 20).await;
    client.send(Message::text("login")).await.unwrap();
    client.send(Message::binary(vec![0; 200_000])).await.unwrap();
    assert_eq!(read(&mut server).await.unwrap(), "login");
    write(&mut server, &[b"welcome"]).await;
    assert_eq!(read(&mut server).await.unwrap().len() + read(&mut server).await.unwrap().len(), 200_000);
}

#[tokio::test]
async fn our_client_agrees_on_the_native_protocol_and_frames_go_both_ways() {
    let (near, far) = duplex(1 << 20);
    let (server, client) = tokio::join!(accept(near, Limits::default(), |_| true), connect(far, "h", "/ws"));
    let (mut server, mut client) = (server.unwrap(), client.unwrap());
    assert_eq!((server.carried(), pair(1024).await.0.carried()), (Carried::Native, Carried::Stomp));

    write(&mut client, &[b"hello"]).await;
    assert_eq!(read(&mut server).await.unwrap(), "hello");
    let large = vec![7; 100_000];
    write(&mut server, &[&large]).await;
    assert_eq!(read(&mut client).await.unwrap(), large);
    write(&mut client, &[&large]).await;
    assert_eq!(read(&mut server).await.unwrap(), large);
}

#[tokio::test]
async fn native_frames_are_binary_even_when_they_look_like_text() {
    let (near, far) = duplex(1024);
    let request =
        tungstenite::ClientRequestBuilder::new("ws://h/ws".parse().unwrap()).with_sub_protocol("crossdock.v1");
    let (server, client) = tokio::join!(accept(near, Limits::default(), |_| true), client_async(request, far));
    let (mut server, (mut client, _)) = (server.unwrap(), client.unwrap());
    write(&mut server, &[b"text"]).await;
    assert_eq!(next(&mut client).await, Message::binary(&b"text"[..]));
}

#[tokio::test]
async fn our_client_says_why_an_upgrade_was_refused() {
    let (near, far) = duplex(1024);
    let (_, client) = tokio::join!(accept(near, Limits::default(), |_| true), connect(far, "h", "/elsewhere"));
    assert!(client.unwrap_err().to_string().contains("404"));
    let injected = connect(duplex(1024).0, "h\r\nCookie: x", "/ws").await;
    assert_eq!(injected.unwrap_err().kind(), io::ErrorKind::InvalidInput);
}

/// Gives no more than one piece to a read.
struct Pieces<'a>(std::collections::VecDeque<&'a [u8]>);

impl AsyncRead for Pieces<'_> {
    fn poll_read(mut self: Pin<&mut Self>, _: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        if let Some(piece) = self.0.front_mut() {
            into.put_slice(piece.split_off(..piece.len().min(into.remaining())).unwrap());
            self.0.pop_front_if(|piece| piece.is_empty());
        }
        Poll::Ready(Ok(()))
    }
}

/// Nothing if the upgrade is refused. Otherwise also whether the end was in good order.
fn carried_by(pieces: &[&[u8]]) -> Option<(BytesMut, bool)> {
    let stream = tokio::io::join(Pieces(pieces.iter().copied().collect()), tokio::io::sink());
    let mut server = accept(stream, Limits::default(), |_| true).now_or_never().unwrap().ok()?;
    let mut carried = BytesMut::new();
    loop {
        if let ending @ (Ok(0) | Err(_)) = poll_fn(|cx| server.poll_read(cx, &mut carried)).now_or_never().unwrap() {
            return Some((carried, ending.is_ok()));
        }
    }
}

#[test]
fn the_upgrade_and_the_frames_may_be_split_at_any_byte() {
    // Text in two fragments around a ping, binary with a long length, and a close. Each has the mask 1, 1, 1, 1.
    let frames =
        [&b"\x01\x82\x01\x01\x01\x01`c\x89\x80\x01\x01\x01\x01\x80\x81\x01\x01\x01\x01b"[..], b"\x82\xfe\0\x80"];
    let request = format!("GET /ws HTTP/1.1\r\n{UPGRADE}\r\n");
    let input = [request.as_bytes(), &frames.concat(), &[1; 4 + 128], b"\x88\x80\x01\x01\x01\x01"].concat();
    let (carried, is_orderly) = assert_splits_change_nothing(&input, carried_by).unwrap();
    assert!(carried == [&b"abc"[..], &[0; 128]].concat() && is_orderly);
}
