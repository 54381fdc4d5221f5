//! One of the processes that are tormented. It reports on its output what it has been told.
//!
//! Every process sends the same streams, so each sees the others' sends as retries. Each order is
//! then acked, and passed on to `audit` with no ID, so that work done twice shows twice.

use tokio::task::JoinSet;
use tokio_postgres::Client;

use crate::harness::*;

pub const STREAMS: usize = 3;
const GROUPS_IN_A_STREAM: u64 = 4;
const PAUSE: Duration = Duration::from_millis(20);

pub fn group_of(stream: usize, number: u64) -> String {
    format!("{stream}/{}", number % GROUPS_IN_A_STREAM)
}

/// Repeats a call for as long as it meets an outage. Any other error is for the caller.
async fn patiently<T>(mut call: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    loop {
        match call().await {
            Err(error) if error.is_outage() => {
                println!("\noutage {}", matches!(error, Error::OutcomeUnknown { .. }))
            }
            result => return result,
        }
        tokio::time::sleep(PAUSE).await;
    }
}

#[test]
#[ignore = "it is a part of the cases beside it, which start it"]
fn child() {
    let variable = |name| std::env::var(name).expect("only the cases beside it can start it");
    let (url, starts) = (variable("LANEQ_URL"), variable("LANEQ_STARTS"));
    let serve = async move {
        let broker = patiently(async || Broker::connect(&url).await).await?;
        let orders = patiently(async || broker.queue("orders").await).await?;
        let audit = patiently(async || broker.queue("audit").await).await?;
        let mut tasks = JoinSet::new();
        for (stream, start) in starts.split(' ').enumerate() {
            tasks.spawn_local(produce(orders.clone(), stream, start.parse()?));
        }
        for with_sql in [false, false, true, true] {
            tasks.spawn_local(consume(
                orders.clone(),
                audit.clone(),
                with_sql.then(|| url.clone()),
            ));
        }
        Ok(tasks.join_next().await.unwrap()??)
    };
    run(Box::pin(async { tokio::task::LocalSet::new().run_until(serve).await }));
}

async fn produce(orders: Queue, stream: usize, start: u64) -> Result<()> {
    for number in start.. {
        let name = format!("{stream} {number}");
        let order = Message::new(name.clone()).group(group_of(stream, number)).dedup_id(&name);
        let sent = patiently(async || Ok(orders.send_wait(order.clone()).await?)).await?;
        println!("\nsent {name} {}", sent.sequence());
    }
    Ok(())
}

async fn consume(orders: Queue, audit: Queue, url: Option<String>) -> Result<()> {
    let mut own_client = None;
    loop {
        let order = patiently(async || orders.receive().await).await?;
        println!("\nreceived {} {}", order.sequence(), order.receive_count());
        let copy = Message::new(order.body().clone()).group(order.group());
        let copy = copy.attribute("with_sql", url.is_some());
        let work = orders.broker().transaction().ack(&orders, &order).send(&audit, copy);
        let outcome = match &url {
            None => patiently(async || work.commit().await).await.map(|_| true),
            Some(url) => with_sql(&work, &order, url, &mut own_client).await,
        };
        match outcome {
            Ok(true) => println!("\nacked {}", order.sequence()),
            Ok(false) | Err(Error::LeaseLost { .. }) => {}
            Err(error) if error.is_outage() => {}
            Err(error) => return Err(error),
        }
    }
}

/// False if its own connection failed. The lease then runs out, unless the commit got through.
async fn with_sql(
    work: &Transaction,
    order: &Delivery,
    url: &str,
    own_client: &mut Option<Client>,
) -> Result<bool> {
    if own_client.as_ref().is_none_or(Client::is_closed) {
        *own_client = client(&format!("{url}?target_session_attrs=read-write")).await.ok();
    }
    let Some(client) = own_client else { return Ok(false) };
    let Ok(mut database) = client.transaction().await else { return Ok(false) };
    if database.execute("INSERT INTO effects VALUES ($1)", &[&&order.body()[..]]).await.is_err() {
        return Ok(false);
    }
    work.apply_in(&mut database).await?;
    Ok(database.commit().await.is_ok())
}
