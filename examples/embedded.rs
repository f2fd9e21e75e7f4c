//! A broker inside the application, with the application's own logins and rules. It opens no port.

use std::error::Error;
use std::path::Path;

use crossdock::client::{ErrorKind, Mode};
use crossdock::{Broker, Caller, Incoming, Interceptor, Login, Refusal, User};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let broker = start(folder.path()).await?;

    let refused = broker.client().credentials("shop", "a guess").connect().await.expect_err("the password is wrong");
    assert_eq!(refused.kind(), ErrorKind::LoginRefused);
    println!("The authenticator turned a client away: {refused}");

    let shop = broker.client().credentials("shop", "shop-token").connect().await?;
    let orders = shop.session(Mode::Auto).await?.producer("/queue/orders").await?;
    orders.send("two pallets").await?.await?;
    println!("The shop sent an order, and it is on disk.");

    let refused = orders.send("").await?.await.expect_err("the order is empty");
    assert_eq!(refused.kind(), ErrorKind::AccessRefused);
    println!("The interceptor turned a message away: {refused}");

    shop.close().await?;
    broker.shutdown().await?;
    let broker = start(folder.path()).await?;
    println!("The broker stopped, and started again from its folder.");

    let warehouse = broker.client().credentials("warehouse", "warehouse-token").connect().await?;
    let session = warehouse.session(Mode::Client).await?;
    assert_eq!(session.queue_status("orders").await?.ready, 1);
    let order = session.consumer("/queue/orders").await?.receive().await?;
    assert_eq!(order.as_text()?, "two pallets");
    assert_eq!(order.property("sender"), Some("shop".into()));
    println!("The warehouse received {:?}, stamped with its sender.", order.as_text()?);
    order.ack()?;

    warehouse.close().await?;
    Ok(broker.shutdown().await?)
}

async fn start(folder: &Path) -> Result<Broker, crossdock::Error> {
    Broker::builder().data_dir(folder).authenticator(authenticate).interceptor(Gatehouse).start().await
}

/// It is async, so it could as well ask a database.
async fn authenticate(login: Login) -> Result<User, Refusal> {
    match login.user() {
        Some("shop") if login.has_password("shop-token") => Ok(User::named("shop")),
        Some("warehouse") if login.has_password("warehouse-token") => Ok(User::named("warehouse")),
        _ => Err(Refusal::new("unknown user or wrong token")),
    }
}

/// Refuses empty messages, and stamps the others with who sent them.
struct Gatehouse;

impl Interceptor for Gatehouse {
    fn on_send(&self, caller: Caller<'_>, message: &mut Incoming<'_>) -> Result<(), Refusal> {
        if message.size() == 0 {
            return Err(Refusal::new("a message must have a body"));
        }
        message.set_header("sender", caller.user());
        Ok(())
    }
}

#[test]
fn runs_to_its_end() {
    main().unwrap();
}
