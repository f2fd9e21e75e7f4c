//! QUIC with the broker's self-signed certificate, and a connection that survives a change of the client's address.

use std::error::Error;
use std::net::SocketAddr;

use crossdock::{Broker, Listener};
use crossdock_client::{Client, ErrorKind, Mode};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::builder().listener(Listener::Quic, SocketAddr::from(([127, 0, 0, 1], 0))).start().await?;
    let url = format!("quic://guest:guest@{}", broker.address(Listener::Quic).ok_or("the listener is off")?);

    let distrust = Client::connect(&url).await.expect_err("no authority has signed the certificate");
    assert_eq!(distrust.kind(), ErrorKind::Tls);
    println!("Verification is always on: {distrust}");

    // A client in another process would name the broker's `quic-certificate.pem`, with `trust_pem_file`.
    let certificate = broker.certificate_pem().ok_or("the listener is off")?;
    let client = Client::builder().url(url).trust_pem(certificate).connect().await?;
    println!("With the certificate trusted, the client connected.");

    // Each session is a stream of its own.
    let (sending, receiving) = (client.session(Mode::Transacted).await?, client.session(Mode::Auto).await?);
    let mut positions = receiving.consumer("/queue/positions").await?;
    sending.send("/queue/positions", "at the depot").await?.await?;

    assert_eq!(client.rebind()?, 1);
    println!("In the middle of a transaction it moved to a new address, as from Wi-Fi to a mobile network.");

    // A reconnection would have cut the transaction off, so its commit shows that this is the same connection.
    sending.send("/queue/positions", "on the road").await?;
    sending.commit().await?;
    for expected in ["at the depot", "on the road"] {
        assert_eq!(positions.receive().await?.as_text()?, expected);
        println!("Received {expected:?}.");
    }

    client.close().await?;
    Ok(broker.shutdown().await?)
}

#[test]
fn runs_to_its_end() {
    main().unwrap();
}
