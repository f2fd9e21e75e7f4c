//! Streams a snapshot over a link, between a thread that exports and a thread that imports.

use std::io::{self, BufWriter, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use crossdock_engine::store::NoRoom;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{Answer, Link};
use crate::storage::{Failure, Home, Image, Staged, is_corruption};
use crate::timing::SILENCE;

const FRAME_BYTES: usize = 256 << 10;
const FRAMES_IN_FLIGHT: usize = 4;
/// Long enough for either disk to sync a very large body.
const STALL: Duration = Duration::from_secs(30);

pub(super) async fn await_consent(link: &mut Link) -> io::Result<()> {
    timeout(SILENCE, link.receive::<Answer<()>>()).await??.map_err(io::Error::other)
}

/// Gives the receiver's answer.
pub(super) async fn send<T: DeserializeOwned>(link: &mut Link, image: Image, failure: Failure) -> io::Result<T> {
    let (frames, mut exported) = channel(FRAMES_IN_FLIGHT);
    let exporting = spawn_blocking(move || {
        let outcome = image.export(&mut BufWriter::with_capacity(FRAME_BYTES, FrameWriter(frames)));
        outcome.map_err(|error| if is_corruption(&error) { failure.report(error) } else { io::Error::other(error) })
    });
    while let Some(frame) = exported.recv().await {
        timeout(STALL, link.put_frame(&[&frame])).await??;
    }
    exporting.await??;
    let ending = async {
        link.put_frame(&[]).await?;
        link.flush().await?;
        link.receive::<Answer<T>>().await
    };
    timeout(STALL, ending).await??.map_err(io::Error::other)
}

pub(crate) async fn receive(link: &mut Link, home: Arc<Home>) -> io::Result<Image> {
    let (frames, arrived) = channel(FRAMES_IN_FLIGHT);
    let importing = spawn_blocking(move || Staged::import(&home, &mut FrameReader(arrived, Bytes::new())));
    loop {
        let frame = timeout(STALL, link.take_frame()).await??;
        if frame.is_empty() || frames.send(frame).await.is_err() {
            drop(frames);
            return match importing.await? {
                Ok(staged) => Ok(Image::Staged(Box::new(staged))),
                Err(error) if error.is::<NoRoom>() => Err(io::ErrorKind::StorageFull.into()),
                Err(error) => Err(io::Error::other(error)),
            };
        }
    }
}

struct FrameWriter(Sender<Bytes>);

impl Write for FrameWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let frame = &bytes[..bytes.len().min(FRAME_BYTES)];
        if !frame.is_empty() {
            self.0.blocking_send(Bytes::copy_from_slice(frame)).map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        Ok(frame.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// With what is left of the last frame.
struct FrameReader(Receiver<Bytes>, Bytes);

impl Read for FrameReader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.1.is_empty() {
            self.1 = self.0.blocking_recv().unwrap_or_default();
        }
        (&mut self.1).reader().read(into)
    }
}
