//! What a JMS programmer looks for: selectors, browsers, transactions, durable subscriptions, delays and requests.

use std::error::Error;
use std::net::SocketAddr;
use std::time::Duration;

use crossdock::{Broker, Listener};
use crossdock_client::{Client, Message, Mode, Result};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Parcel {
    id: u32,
    kilograms: i32,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::builder().listener(Listener::Native, SocketAddr::from(([127, 0, 0, 1], 0))).start().await?;
    let address = broker.address(Listener::Native).ok_or("the listener is off")?;
    let url = format!("crossdock://guest:guest@{address}");
    let client = Client::builder().url(url).client_id("dock").connect().await?;

    select_and_browse(&client).await?;
    move_in_a_transaction(&client).await?;
    subscribe_durably(&client).await?;
    delay(&client).await?;
    request_and_reply(&client).await?;

    client.close().await?;
    Ok(broker.shutdown().await?)
}

async fn select_and_browse(client: &Client) -> Result<()> {
    let session = client.session(Mode::Client).await?;
    let producer = session.producer("/queue/parcels").await?;
    for (id, kilograms) in [(1, 2), (2, 40), (3, 5)] {
        producer.send(Message::json(&Parcel { id, kilograms })?.with_property("kilograms", kilograms)).await?;
    }
    session.flush().await?;

    let heavy = session.consumer("/queue/parcels").selector("kilograms > 30").await?.receive().await?;
    let parcel: Parcel = heavy.parse_json()?;
    assert_eq!(parcel, Parcel { id: 2, kilograms: 40 });
    heavy.ack()?;

    let waiting: Vec<Message> = session.browser("/queue/parcels").await?.try_collect().await?;
    assert_eq!(waiting.len(), 2);
    println!("A selector took {parcel:?}, and a browser saw the {} that it left.", waiting.len());
    session.close().await
}

async fn move_in_a_transaction(client: &Client) -> Result<()> {
    let session = client.session(Mode::Transacted).await?;
    let mut parcels = session.consumer("/queue/parcels").await?;

    let parcel = parcels.receive().await?;
    session.send("/queue/wrong-lorry", parcel.message().clone()).await?;
    session.rollback().await?;

    let parcel = parcels.receive().await?;
    assert_eq!((parcel.parse_json::<Parcel>()?.id, parcel.delivery_count()), (1, 2));
    session.send("/queue/lorry", parcel.message().clone()).await?;
    session.commit().await?;

    assert_eq!(session.queue_status("wrong-lorry").await?.ready, 0);
    assert_eq!(session.queue_status("lorry").await?.ready, 1);
    println!("A rollback brought parcel 1 back, and a commit moved it to the lorry.");
    session.close().await
}

async fn subscribe_durably(client: &Client) -> Result<()> {
    let session = client.session(Mode::Auto).await?;
    let subscription = session.consumer("/topic/doors.*").durable("log");
    subscription.clone().await?.close().await?;

    session.send("/topic/doors.north", Message::map([("state", "open")])?).await?.await?;

    let event = subscription.await?.receive().await?.to_map()?;
    assert_eq!(event["state"].as_str(), Some("open"));
    println!("A durable subscription kept {event:?} while its consumer was away.");
    session.close().await
}

async fn delay(client: &Client) -> Result<()> {
    let session = client.session(Mode::DupsOk).await?;
    let mut reminders = session.consumer("/queue/reminders").await?;
    session.send("/queue/reminders", Message::text("later").with_delay(Duration::from_millis(500))).await?;
    session.send("/queue/reminders", "now").await?;

    assert_eq!(reminders.receive().await?.as_text()?, "now");
    assert_eq!(reminders.receive().await?.as_text()?, "later");
    println!("A delayed message arrived after one that was sent behind it.");
    session.close().await
}

async fn request_and_reply(client: &Client) -> Result<()> {
    let (asker, answerer) = (client.session(Mode::Auto).await?, client.session(Mode::Auto).await?);
    let answering = async {
        let request = answerer.consumer("/queue/doors").await?.receive().await?;
        answerer.reply(&request, format!("{} goes to door 4", request.as_text()?)).await?.await
    };
    let asking = asker.request("/queue/doors", "parcel 3", Duration::from_secs(10));

    let (reply, ()) = tokio::try_join!(asking, answering)?;
    assert_eq!(reply.as_text()?, "parcel 3 goes to door 4");
    println!("A request was answered: {}.", reply.as_text()?);
    Ok(())
}

#[test]
fn runs_to_its_end() {
    main().unwrap();
}
