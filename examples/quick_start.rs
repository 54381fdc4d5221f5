//! Sends a message twice, and receives it once.

use laneq::{Broker, Message, QueueConfig};

#[tokio::main]
async fn main() -> laneq::Result<()> {
    let broker = Broker::memory();
    let orders = broker.create_queue("orders", QueueConfig::fifo()).await?;

    // A group keeps its order. An ID makes the send safe to retry.
    let debit = Message::new("debit 20").group("account-7").dedup_id("txn-91");
    orders.send(debit.clone()).await?;
    let retry = orders.send(debit).await?;
    assert!(retry.is_duplicate());

    // Until the ack, account-7 yields nothing more. Other groups go on.
    let delivery = orders.receive().await?;
    println!("{}: {}", delivery.group(), String::from_utf8_lossy(delivery.body()));
    delivery.ack().await?;

    assert!(orders.try_receive().await?.is_none());
    Ok(())
}
