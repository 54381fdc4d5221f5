//! A shop whose orders and payments each happen exactly once, with no outbox table.
//!
//! ```sh
//! cargo run --example outbox --features sqlx -- postgres://USER@HOST/DATABASE
//! ```
//!
//! It works in the schema `laneq_outbox_example`, which it drops first.

use std::error::Error;

use laneq::{Broker, Failure, Job, Message, Queue, QueueConfig, Worker};
use sqlx::PgPool;

const TABLES: &str = "
    CREATE TABLE laneq_outbox_example.orders (id int4 PRIMARY KEY, customer text, cents int8);
    CREATE TABLE laneq_outbox_example.charges (customer text, cents int8)";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("give the URL of a database to work in")?;
    let pool = PgPool::connect(&url).await?;
    sqlx::raw_sql("DROP SCHEMA IF EXISTS laneq_outbox_example CASCADE").execute(&pool).await?;
    let broker = Broker::builder().schema("laneq_outbox_example").connect(&url).await?;
    let payments = broker.create_queue("payments", QueueConfig::fifo()).await?;
    sqlx::raw_sql(TABLES).execute(&pool).await?;

    for id in 1..=20 {
        // Every fifth order is abandoned, and its message with it.
        place_order(&pool, &payments, id, id % 5 != 0).await?;
    }
    payments.close().await?;
    let handlers_pool = pool.clone();
    let worker = Worker::new(payments, move |job| charge(job, handlers_pool.clone()));
    let failures = worker.concurrency(3).run_until_drained().await?.failed;

    let sums = "SELECT (SELECT sum(cents) FROM laneq_outbox_example.orders)::int8,
                       (SELECT sum(cents) FROM laneq_outbox_example.charges)::int8";
    let (ordered, charged): (i64, i64) = sqlx::query_as(sums).fetch_one(&pool).await?;
    println!("Ordered {ordered} cents and charged {charged}, with {failures} failed attempts.");
    if ordered == charged { Ok(()) } else { Err("the books do not balance".into()) }
}

/// The row and the message commit together, or neither does.
async fn place_order(
    pool: &PgPool,
    payments: &Queue,
    id: i32,
    is_confirmed: bool,
) -> Result<(), Box<dyn Error>> {
    let (customer, cents) = (format!("customer-{}", id % 3), 100 * i64::from(id));
    let mut database = pool.begin().await?;
    let insert = sqlx::query("INSERT INTO laneq_outbox_example.orders VALUES ($1, $2, $3)");
    insert.bind(id).bind(&customer).bind(cents).execute(&mut *database).await?;
    let payment = Message::new(cents.to_string()).group(customer);
    payments.broker().transaction().send(payments, payment).apply_in_sqlx(&mut database).await?;
    if is_confirmed {
        database.commit().await?
    } else {
        database.rollback().await?
    }
    Ok(())
}

/// The charge and the ack commit together, so a retry never charges twice. The worker still extends
/// the lease, and backs off after a failure.
async fn charge(job: Job, pool: PgPool) -> Result<(), Failure> {
    let cents: i64 = str::from_utf8(job.body())?.parse()?;
    let mut database = pool.begin().await?;
    let insert = sqlx::query("INSERT INTO laneq_outbox_example.charges VALUES ($1, $2)");
    insert.bind(job.group()).bind(cents).execute(&mut *database).await?;
    job.ack_in_sqlx(&mut database).await?;

    // Some first attempts fail at the worst moment: with all done, and nothing committed.
    if cents % 700 == 0 && job.attempts() == 1 {
        return Err(Failure::new("the card was declined"));
    }
    Ok(database.commit().await?)
}
