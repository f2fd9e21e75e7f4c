//! Settings files, and the promises of the Rust interfaces that no signature shows.

use std::fs;

use crossdock_bridge as bridge;
use crossdock_client as client;

use crate::sets::{crossdock, each};

#[test]
fn every_releases_settings_pass_the_check() {
    for file in each("settings.toml") {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(file, folder.path().join("settings.toml")).unwrap();
        fs::write(folder.path().join("password"), "secret\n").unwrap();
        crossdock(folder.path(), "check --config settings.toml");
    }
}

/// A private field could take these away without a word, so the build fails instead.
const _: fn() = || {
    macro_rules! are_shareable {
        ($($type:ty),*) => { $(shareable::<$type>();)* };
    }
    fn shareable<T: Send + Sync + Unpin + std::fmt::Debug + 'static>() {}

    use client::*;
    are_shareable!(Client, ClientBuilder, Session, XaSession, Producer, Confirmation, Error, Worker, Job);
    are_shareable!(Consumer, ConsumerBuilder, Browser, BrowserBuilder, Delivery, Download, Downloads);
    are_shareable!(Message, MessageParts, Value, Destination, Queue, Exchange, Binding, Xid);
    are_shareable!(blocking::Client, blocking::Session, blocking::Producer, blocking::Consumer);
    are_shareable!(bridge::Bridge, bridge::BridgeBuilder, bridge::BridgeHandle, bridge::Remote, bridge::Parcel);
    are_shareable!(bridge::CrossdockEndpoint, bridge::Failure, bridge::SettingsError, bridge::Status);
    are_shareable!(crossdock::Broker, crossdock::BrokerBuilder, crossdock::Config, crossdock::ConfigError);
    are_shareable!(crossdock::Error, crossdock::Reloader, crossdock::Reloaded, crossdock::Data, crossdock::DataReport);
    are_shareable!(crossdock::Cluster, crossdock::ClusterStatus, crossdock::Login, crossdock::User, crossdock::Refusal);
};
