//! What every case needs.

pub mod logins;

pub use std::time::Duration;

pub use laneq::*;
use tokio_postgres::{Client, NoTls};

pub(crate) use crate::cluster::proxy::{Cut, Proxy};
pub(crate) use crate::cluster::{self, Cluster, Pooler};

pub type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Real time, which only a case that hangs ever uses up.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Makes each case a test named `<topic>::postgres::<case>`.
macro_rules! cases {
    ($($case:ident,)*) => {
        mod postgres {$(
            #[test]
            #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
            fn $case() {
                crate::harness::run(Box::pin(super::$case()));
            }
        )*}
    };
}

pub fn run(case: std::pin::Pin<Box<dyn Future<Output = Outcome>>>) {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let outcome = runtime.block_on(async { tokio::time::timeout(PATIENCE, case).await });
    outcome.expect("the case hangs").unwrap_or_else(|failure| panic!("{failure}"));
}

/// A schema on the shared server. Its brokers have a test clock, so they never poll, and a
/// wake-up that is lost fails the case.
pub struct Schema {
    pub name: String,
    pub clock: ManualClock,
}

impl Schema {
    pub fn new() -> Self {
        Self { name: cluster::new_schema(), clock: ManualClock::new() }
    }

    /// Each broker stands for a process: it shares nothing with the others but the database.
    pub async fn broker(&self) -> Result<Broker> {
        self.broker_at(&cluster::shared().url()).await
    }

    pub async fn broker_at(&self, url: &str) -> Result<Broker> {
        Broker::builder().schema(&self.name).clock(&self.clock).connect(url).await
    }

    /// The queue `jobs`, through a new broker.
    pub async fn queue(&self, config: QueueConfig) -> Result<Queue> {
        self.broker().await?.create_queue("jobs", config).await
    }
}

/// A connection of the user's own.
pub async fn client(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The message with the body `name`, in the group named by its first letter.
pub fn message(name: &str) -> Message {
    Message::new(name.to_owned()).group(&name[..1])
}

/// The bodies of all that the queue holds.
pub async fn contents(queue: &Queue) -> Result<String> {
    let found = queue.peek(PeekQuery::new().limit(1000)).await?;
    Ok(Vec::from_iter(found.iter().map(|one| String::from_utf8_lossy(one.body()))).join(" "))
}

/// Starts a receive, and returns once it has found nothing and waits.
pub async fn waiting_receiver(queue: &Queue) -> impl Future<Output = Result<Delivery>> + use<> {
    let own = queue.clone();
    let mut receive = Box::pin(async move { own.receive().await });
    for _ in 0..3 {
        assert!(futures_lite::future::poll_once(&mut receive).await.is_none());
        simulation::quiesce(queue.broker()).await;
    }
    receive
}

/// Returns once `holds` does. Only [`PATIENCE`] ends the wait for one that never does.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    while !holds().await {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Drops the last broker on `server`, and then runs `sum`, which is a query of the statistics.
pub fn reads_so_far(server: &Cluster, last: Queue, sum: &str) -> u64 {
    drop(last);
    // A server process reports its reads as it ends, and before version 15 they show only later.
    let open = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'laneq'";
    while server.sql(open) != "0" {}
    server.sql("SELECT pg_sleep(1) WHERE current_setting('server_version_num')::int4 < 150000");
    server.sql(sum).parse().unwrap()
}
