//! One XA transaction across two brokers, which moves a payment from one to the other although one of them goes down.
//!
//! The program is its own transaction manager. A database would take part in the same way.

use std::error::Error;

use crossdock::Broker;
use crossdock_client::{Mode, Queue, Vote, XaSession, Xid};

/// Marks the ids as this manager's, so that it leaves those of others alone.
const FORMAT: i32 = 7;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (shop_folder, bank_folder) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let shop_broker = Broker::builder().data_dir(shop_folder.path()).start().await?;
    let bank_broker = Broker::builder().data_dir(bank_folder.path()).start().await?;
    let (shop, bank) = (connect(&shop_broker).await?, connect(&bank_broker).await?);
    bank.declare_queue(Queue::new("incoming")).await?;
    shop.client().session(Mode::Auto).await?.send("/queue/outgoing", "40 euros").await?.await?;

    let (at_shop, at_bank) = prepare_move(&shop, &bank, "move-1").await?;
    shop.rollback(&at_shop).await?;
    bank.rollback(&at_bank).await?;
    assert_eq!((ready(&shop, "outgoing").await?, ready(&bank, "incoming").await?), (1, 0));
    println!("The first move was prepared and then rolled back, so the payment is still at the shop.");

    let (at_shop, at_bank) = prepare_move(&shop, &bank, "move-2").await?;
    // Here a manager writes its decision to disk, and only then tells anyone.
    shop.commit(&at_shop).await?;
    drop(bank);
    bank_broker.shutdown().await?;
    println!("The second was prepared, and the shop committed. The bank went down before it was told.");

    let bank_broker = Broker::builder().data_dir(bank_folder.path()).start().await?;
    let bank = connect(&bank_broker).await?;
    let in_doubt = bank.recover().await?;
    assert_eq!(in_doubt, [at_bank]);
    assert_eq!(ready(&bank, "incoming").await?, 0);
    println!("Started again, the bank had {} in doubt.", in_doubt[0]);

    bank.commit(&in_doubt[0]).await?;
    assert_eq!((ready(&shop, "outgoing").await?, ready(&bank, "incoming").await?), (0, 1));
    println!("It committed, so the payment is at the bank, once.");

    shop.client().close().await?;
    bank.client().close().await?;
    shop_broker.shutdown().await?;
    Ok(bank_broker.shutdown().await?)
}

/// Does the work in a branch at each broker, and then the first phase.
async fn prepare_move(shop: &XaSession, bank: &XaSession, id: &str) -> crossdock_client::Result<(Xid, Xid)> {
    let (at_shop, at_bank) = (Xid::new(FORMAT, id, "shop")?, Xid::new(FORMAT, id, "bank")?);
    shop.start(&at_shop).await?;
    bank.start(&at_bank).await?;

    let payment = shop.consumer("/queue/outgoing").await?.receive().await?;
    bank.send("/queue/incoming", payment.message().clone()).await?;

    shop.end(&at_shop).await?;
    bank.end(&at_bank).await?;
    assert_eq!(shop.prepare(&at_shop).await?, Vote::Prepared);
    assert_eq!(bank.prepare(&at_bank).await?, Vote::Prepared);
    Ok((at_shop, at_bank))
}

async fn connect(broker: &Broker) -> crossdock_client::Result<XaSession> {
    broker.client().connect().await?.xa_session().await
}

async fn ready(session: &XaSession, queue: &str) -> crossdock_client::Result<u64> {
    Ok(session.queue_status(queue).await?.ready)
}

#[test]
fn runs_to_its_end() {
    main().unwrap();
}
