//! A service that embeds a broker on disk, and can be inspected and repaired while it runs.
//!
//! One order keeps failing, so its customer's group is held. Find it and put it right:
//!
//! ```sh
//! cargo run -p laneq-server --example embedded
//! export LANEQ_SERVER=http://127.0.0.1:8080/laneq    # the console is there too
//! laneq doctor
//! laneq dead-letter orders --group customer-7
//! ```

use std::time::Duration;

use anyhow::{Result, ensure};
use axum::Router;
use axum::routing::get;
use laneq::{Broker, Failure, Job, Message, Queue, QueueConfig, Worker};
use laneq_server::Admin;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<()> {
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:8080".into());
    let directory = tempfile::tempdir()?;
    let broker = Broker::open(&directory).await?;
    broker.create_queue("orders-dead", QueueConfig::fifo()).await?;
    let config = QueueConfig::fifo().hold_after(3).dead_letter_queue("orders-dead");
    let orders = broker.create_queue("orders", config).await?;
    orders.send(Message::new("charge -1").group("customer-7")).await?;

    let listener = TcpListener::bind(address).await?;
    // A service that others can reach gives the router an `access_key` instead.
    ensure!(listener.local_addr()?.ip().is_loopback(), "this has no key, so listen on loopback");
    let admin = Admin::new(broker.clone()).allow_anonymous();
    let app = Router::new().route("/", get(async || "the shop")).nest_service("/laneq", admin);

    println!("The console is at http://{}/laneq", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, app) => served?,
        placed = place_orders(&orders) => placed?,
        worked = Worker::new(orders.clone(), charge).run_until_drained() => println!("{:?}", worked?),
        stopped = tokio::signal::ctrl_c() => stopped?,
    }
    broker.close().await?;
    Ok(())
}

async fn place_orders(orders: &Queue) -> laneq::Result<()> {
    for number in 1_u64.. {
        let group = format!("customer-{}", number % 10);
        orders.send(Message::new(format!("charge {number}")).group(group)).await?;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(())
}

async fn charge(job: Job) -> Result<(), Failure> {
    if job.body().contains(&b'-') {
        Err(Failure::new("the amount is negative").after(Duration::from_millis(10)))
    } else {
        Ok(())
    }
}
