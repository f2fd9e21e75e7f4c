//! Workers: handlers that run side by side and may fail, and then a single active one, for strict order.

use std::error::Error;
use std::time::Duration;

use crossdock::Broker;
use crossdock_client::{Client, Job, JobError, Mode, Queue, Result};
use tokio::sync::mpsc;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let broker = Broker::builder().start().await?;
    let client = broker.client().connect().await?;

    side_by_side(&client).await?;
    in_strict_order(&client).await?;

    client.close().await?;
    Ok(broker.shutdown().await?)
}

/// Success acknowledges. An error, or a panic, has the message come again later.
async fn print_label(job: Job, printed: mpsc::UnboundedSender<String>) -> Result<(), JobError> {
    let (label, attempt) = (job.as_text()?, job.delivery_count());
    tokio::time::sleep(Duration::from_millis(10)).await;
    if label == "unreadable" || (label == "smudged" && attempt == 1) {
        println!("  {label}: attempt {attempt} failed");
        return Err("the printer jammed".into());
    }
    println!("  {label}: printed at attempt {attempt}");
    Ok(printed.send(label.into())?)
}

async fn side_by_side(client: &Client) -> Result<()> {
    let session = client.session(Mode::Auto).await?;
    let queue = Queue::new("labels").argument("x-max-delivery-attempts", 3).argument("x-dead-letter-queue", "spoiled");
    session.declare_queue(queue).await?;
    for label in ["smudged", "unreadable", "north", "south"] {
        session.send("/queue/labels", label).await?;
    }

    println!("Four handlers at once, and three attempts for each label:");
    let (report, mut reports) = mpsc::unbounded_channel();
    let worker = client.worker("/queue/labels").concurrency(4);
    let worker = worker.start(move |job| print_label(job, report.clone())).await?;

    let mut printed = Vec::new();
    while printed.len() < 3 {
        printed.extend(reports.recv().await);
    }
    printed.sort();
    assert_eq!(printed, ["north", "smudged", "south"]);
    assert_eq!(session.consumer("/queue/spoiled").await?.receive().await?.as_text()?, "unreadable");
    println!("  unreadable: out of attempts, and now a dead letter");

    // A service would say `worker.run_until(tokio::signal::ctrl_c())`.
    worker.shutdown().await
}

async fn in_strict_order(client: &Client) -> Result<()> {
    let (report, mut reports) = mpsc::unbounded_channel();
    let start = |name: &'static str| {
        let report = report.clone();
        client.worker("/queue/ledger").single_active().start(move |job| {
            let report = report.clone();
            async move {
                if job.as_text()? == "debit" && job.delivery_count() == 1 {
                    return Err("the account is locked".into());
                }
                Ok(report.send(format!("{name} booked {}", job.as_text()?))?)
            }
        })
    };
    let mut expect = async |step: &str| {
        assert_eq!(reports.recv().await.as_deref(), Some(step));
        println!("  {step}");
    };

    println!("One active worker and a standby. The debit fails once, and nothing overtakes it:");
    let (first, second) = (start("first").await?, start("second").await?);
    let ledger = client.session(Mode::Auto).await?.producer("/queue/ledger").await?;
    ledger.send("debit").await?;
    ledger.send("credit").await?;
    expect("first booked debit").await;
    expect("first booked credit").await;

    first.shutdown().await?;
    println!("  first shut down");
    ledger.send("interest").await?;
    expect("second booked interest").await;
    second.shutdown().await
}

#[test]
fn runs_to_its_end() {
    main().unwrap();
}
