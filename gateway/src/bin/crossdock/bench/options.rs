//! The command line of `crossdock bench`.

use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, value_parser};
use crossdock_client::{Client, ClientBuilder};

use super::tally::Stamp;

const MAX_SIZE: ByteSize = ByteSize::gib(1);
const MAX_SECONDS: f64 = 86_400.0;

#[derive(Args)]
pub(crate) struct Options {
    /// The broker, as crossdock://, crossdocks://, quic://, ws:// or wss:// and USER:PASSWORD@HOST:PORT
    #[arg(default_value = "crossdock://127.0.0.1:4747")]
    url: String,
    /// Trust only the certificates in this PEM file, such as the broker's quic-certificate.pem
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Measure a broker inside this process, with no socket
    #[arg(long, conflicts_with_all = ["url", "ca"])]
    pub(super) embedded: bool,
    /// A folder for the embedded broker's journal [default: it keeps everything in memory]
    #[arg(long, value_name = "DIR", requires = "embedded")]
    pub(super) data_dir: Option<PathBuf>,
    /// Compare opening a session with opening a connection, in place of sending messages
    #[arg(long, conflicts_with_all = ["size", "seconds", "producers", "consumers", "persistent", "rate"])]
    pub(super) opening: bool,
    /// Print the figures as JSON
    #[arg(long)]
    pub(super) json: bool,

    /// Of each body, from 16 bytes
    #[arg(long, default_value = "16", value_parser = size, help_heading = "Load")]
    pub(super) size: usize,
    /// Send this many messages in all; with --opening, open this many of each [default there: 500]
    #[arg(long, value_parser = value_parser!(u64).range(1..1 << 48), help_heading = "Load")]
    pub(super) count: Option<u64>,
    /// Send for this long
    #[arg(long, default_value = "5", value_parser = seconds, conflicts_with = "count", help_heading = "Load")]
    pub(super) seconds: Duration,
    /// Sessions that send, all to one queue
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=2000), help_heading = "Load")]
    pub(super) producers: u16,
    /// Sessions that share the queue's messages
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=2000), help_heading = "Load")]
    pub(super) consumers: u16,
    /// Send persistent messages to a durable queue
    #[arg(long, help_heading = "Load")]
    pub(super) persistent: bool,
    /// Messages a second, from all producers together [default: as many as the broker takes]
    #[arg(long, value_parser = value_parser!(u32).range(1..), help_heading = "Load")]
    pub(super) rate: Option<u32>,

    /// The most messages that are sent and not yet received [default: 1 MiB of them, 4 if persistent; from 8 to 8000]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..), help_heading = "Client")]
    in_flight: Option<u32>,
    /// The most sends that each producer has unconfirmed [default: as its session's credit allows]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..), help_heading = "Client")]
    pub(super) unconfirmed: Option<u32>,
    /// The most deliveries that each consumer has unacknowledged [default: as --in-flight]
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..), help_heading = "Client")]
    prefetch: Option<u32>,
    /// How many sessions share a connection
    #[arg(long, value_name = "COUNT", default_value_t = 10, help_heading = "Client")]
    pub(super) sessions_per_connection: u16,
    /// Threads for the client, and for an embedded broker
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=256), help_heading = "Client")]
    pub(super) threads: u16,
}

impl Options {
    pub(super) fn client(&self) -> std::io::Result<ClientBuilder> {
        // The client would report a bad file as it does a broker that it cannot trust.
        self.ca.as_deref().map(crossdock_tcp::tls::read_certificates).transpose()?;
        Ok(self.ca.iter().fold(Client::builder().url(&self.url), ClientBuilder::trust_pem_file))
    }

    /// The transport and the address, without the login.
    pub(super) fn target(&self) -> String {
        match (self.embedded, &self.data_dir, self.url.split_once("://")) {
            (true, None, _) => "embedded, in memory".into(),
            (true, Some(_), _) => "embedded, with a journal".into(),
            (false, _, parts) => {
                let (scheme, rest) = parts.unwrap_or_default();
                format!("{scheme}://{}", rest.rsplit('@').next().unwrap_or_default())
            }
        }
    }

    /// By default enough to keep both ends busy, and to share a sync. More only pushes messages out of the caches.
    pub(super) fn in_flight(&self) -> u32 {
        let bytes = if self.persistent { 4 << 20 } else { 1 << 20 };
        self.in_flight.unwrap_or((bytes / self.size).clamp(8, 8000) as u32)
    }

    pub(super) fn prefetch(&self) -> u32 {
        self.prefetch.unwrap_or_else(|| self.in_flight())
    }

    /// How many messages there are to send, unless time alone decides.
    ///
    /// A run at a fixed rate sends its whole schedule however late, or a stall at its end would go unseen.
    pub(super) fn total(&self) -> Option<u64> {
        self.count.or(self.rate.map(|rate| (f64::from(rate) * self.seconds.as_secs_f64()).ceil() as u64))
    }
}

fn size(text: &str) -> Result<usize, String> {
    match text.parse()? {
        size @ ByteSize(bytes) if bytes >= Stamp::BYTES as u64 && size <= MAX_SIZE => Ok(bytes as usize),
        _ => {
            Err(format!("it must be from {} bytes, which say who sent a message and when, to {MAX_SIZE}", Stamp::BYTES))
        }
    }
}

fn seconds(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().filter(|seconds| (0.001..=MAX_SECONDS).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| format!("it must be a number from 0.001 to {MAX_SECONDS}"))
}
