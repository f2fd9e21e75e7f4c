//! A connection between two that know the cluster's secret, carrying frames with a length in front.
//!
//! Each end signs both ends' random numbers and the name of the node that was dialled. The dialler signs first, so a
//! stranger is never given a signature to guess the secret from.

use std::io;
use std::time::Duration;

use aws_lc_rs::{hmac, rand};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufStream};

use crate::storage::encoding::{from_cbor, to_cbor};

/// Opens a link. As the length of a native client's first frame, it would be far too large.
pub const MAGIC: [u8; 4] = *b"node";
const VERSION: u8 = 2;
const MAX_FRAME_BYTES: u32 = 256 << 20;
/// Slows guessing down.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(250);

type Nonce = [u8; 32];
type Signature = [u8; 32];

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

pub struct Link(BufStream<Box<dyn Io>>);

impl Link {
    pub(crate) async fn open(stream: Box<dyn Io>, secret: &hmac::Key, name: &str) -> io::Result<Self> {
        let (mut link, ours, mut theirs) = (Self(BufStream::new(stream)), nonce()?, Nonce::default());
        link.write_now(&[&MAGIC[..], &[VERSION], &ours].concat()).await?;
        let mut front = [0; MAGIC.len() + 1];
        link.0.read_exact(&mut front).await?;
        check_front(front)?;
        link.0.read_exact(&mut theirs).await?;
        link.write_now(hmac::sign(secret, &statement("dial", &ours, &theirs, name)).as_ref()).await?;
        link.expect_signature(secret, &statement("accept", &ours, &theirs, name)).await?;
        Ok(link)
    }

    /// [`MAGIC`] has been read from the stream.
    pub(crate) async fn accept(stream: Box<dyn Io>, secret: &hmac::Key, name: &str) -> io::Result<Self> {
        let (mut link, ours, mut theirs) = (Self(BufStream::new(stream)), nonce()?, Nonce::default());
        let version = link.0.read_u8().await?;
        link.0.read_exact(&mut theirs).await?;
        link.write_now(&[&MAGIC[..], &[VERSION], &ours].concat()).await?;
        check_version(version)?;
        if let Err(refusal) = link.expect_signature(secret, &statement("dial", &theirs, &ours, name)).await {
            tokio::time::sleep(PAUSE_AFTER_REFUSAL).await;
            return link.write_now(&Signature::default()).await.and(Err(refusal));
        }
        link.write_now(hmac::sign(secret, &statement("accept", &theirs, &ours, name)).as_ref()).await?;
        Ok(link)
    }

    async fn expect_signature(&mut self, secret: &hmac::Key, statement: &[u8]) -> io::Result<()> {
        let mut signature = Signature::default();
        self.0.read_exact(&mut signature).await?;
        hmac::verify(secret, statement, &signature).map_err(|_| {
            let cause = "the two ends differ in `cluster.secret`, or in the name of the node at that address";
            io::Error::new(io::ErrorKind::PermissionDenied, cause)
        })
    }

    async fn write_now(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes).await?;
        self.0.flush().await
    }

    /// It may wait in a buffer until [`Link::flush`].
    pub(crate) async fn put_frame(&mut self, parts: &[&[u8]]) -> io::Result<()> {
        let len = u32::try_from(parts.iter().map(|part| part.len()).sum::<usize>()).map_err(io::Error::other)?;
        self.0.write_u32_le(len).await?;
        for part in parts {
            self.0.write_all(part).await?;
        }
        Ok(())
    }

    pub(crate) async fn flush(&mut self) -> io::Result<()> {
        self.0.flush().await
    }

    pub(crate) async fn take_frame(&mut self) -> io::Result<Bytes> {
        let len = self.0.read_u32_le().await?;
        if len > MAX_FRAME_BYTES {
            return Err(io::Error::new(io::ErrorKind::InvalidData, format!("a frame of {len} bytes is too large")));
        }
        let mut frame = vec![0; len as usize];
        self.0.read_exact(&mut frame).await?;
        Ok(frame.into())
    }

    pub async fn send(&mut self, value: &(impl Serialize + Sync)) -> io::Result<()> {
        self.put_frame(&[&to_cbor(value)]).await?;
        self.flush().await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        from_cbor(&self.take_frame().await?)
    }

    /// For a link that carries a client's bytes from here on.
    pub fn into_stream(self) -> impl Io {
        self.0
    }
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    rand::fill(&mut nonce).map_err(|_| io::Error::other("the system has no random numbers")).map(|()| nonce)
}

fn statement(role: &str, dialler: &Nonce, accepter: &Nonce, name: &str) -> Vec<u8> {
    [b"crossdock ", role.as_bytes(), &[0, VERSION], dialler, accepter, name.as_bytes()].concat()
}

fn check_front([magic @ .., version]: [u8; MAGIC.len() + 1]) -> io::Result<()> {
    if magic == MAGIC {
        return check_version(version);
    }
    Err(io::Error::new(io::ErrorKind::InvalidData, "what answers is no cluster's node, or differs in `cluster.tls`"))
}

fn check_version(version: u8) -> io::Result<()> {
    if version == VERSION {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::InvalidData, format!("the other end links in version {version}, not {VERSION}")))
}
