//! A shop whose orders and payments each happen exactly once, with no outbox table.
//!
//! ```sh
//! cargo run --example outbox --features postgres -- postgres://USER@HOST/DATABASE
//! ```
//!
//! It works in the schema `laneq_outbox_example`, which it drops first.

use std::error::Error;

use laneq::tokio_postgres::{self, Client, NoTls};
use laneq::{Broker, Message, Queue, QueueConfig};

const TABLES: &str = "
    SET search_path = laneq_outbox_example;
    CREATE TABLE orders (id int4 PRIMARY KEY, customer text, cents int8);
    CREATE TABLE charges (customer text, cents int8)";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("give the URL of a database to work in")?;
    let (mut client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);
    client.batch_execute("DROP SCHEMA IF EXISTS laneq_outbox_example CASCADE").await?;
    let broker = Broker::builder().schema("laneq_outbox_example").connect(&url).await?;
    let payments = broker.create_queue("payments", QueueConfig::fifo()).await?;
    client.batch_execute(TABLES).await?;

    for id in 1..=20 {
        // Every fifth order is abandoned, and its message with it.
        place_order(&mut client, &payments, id, id % 5 != 0).await?;
    }
    payments.close().await?;
    let failures = charge_all(&mut client, &payments).await?;

    let sums =
        "SELECT (SELECT sum(cents) FROM orders)::int8, (SELECT sum(cents) FROM charges)::int8";
    let sums = client.query_one(sums, &[]).await?;
    let (ordered, charged): (i64, i64) = (sums.get(0), sums.get(1));
    println!("Ordered {ordered} cents and charged {charged}, with {failures} failed attempts.");
    if ordered == charged { Ok(()) } else { Err("the books do not balance".into()) }
}

/// The row and the message commit together, or neither does.
async fn place_order(
    client: &mut Client,
    payments: &Queue,
    id: i32,
    is_confirmed: bool,
) -> Result<(), Box<dyn Error>> {
    let (customer, cents) = (format!("customer-{}", id % 3), 100 * i64::from(id));
    let mut database = client.transaction().await?;
    database.execute("INSERT INTO orders VALUES ($1, $2, $3)", &[&id, &customer, &cents]).await?;
    let payment = Message::new(cents.to_string()).group(customer);
    payments.broker().transaction().send(payments, payment).apply_in(&mut database).await?;
    if is_confirmed {
        database.commit().await?
    } else {
        database.rollback().await?
    }
    Ok(())
}

/// The charge and the ack commit together, so a retry never charges twice. Returns the failures.
async fn charge_all(client: &mut Client, payments: &Queue) -> Result<u32, Box<dyn Error>> {
    let (mut stream, mut failures) = (payments.stream(), 0);
    while let Some(payment) = stream.next().await.transpose()? {
        let cents: i64 = str::from_utf8(payment.body())?.parse()?;
        let mut database = client.transaction().await?;
        database
            .execute("INSERT INTO charges VALUES ($1, $2)", &[&payment.group(), &cents])
            .await?;
        payments.broker().transaction().ack(payments, &payment).apply_in(&mut database).await?;

        // Some first attempts fail at the worst moment: with all done, and nothing committed.
        if cents % 300 == 0 && payment.receive_count() == 1 {
            database.rollback().await?;
            payment.nack().await?;
            failures += 1;
        } else {
            database.commit().await?;
        }
    }
    Ok(failures)
}
