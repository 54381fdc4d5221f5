//! A handler acks its whole batch in a database transaction of its own.
//!
//! That needs a runtime with sockets, so these cases run on the real clock.

use laneq::tokio_postgres::{NoTls, connect};

use crate::cluster;
use crate::harness::*;

const LEASE: Duration = Duration::from_secs(6);

/// Runs a worker whose handler commits the acks of its batch, and after a `pause` returns `handled`.
/// Returns its counts and how often the handler ran.
async fn after_commit(pause: Duration, handled: Handled) -> Result<(String, usize)> {
    let url = cluster::shared().url();
    let broker = Broker::builder().schema(cluster::new_schema()).connect(&url).await?;
    let config = fifo().visibility_timeout(LEASE);
    let (queue, log) = (broker.create_queue("jobs", config).await?, Log::new());
    put(&queue, "A1 A2 A3").await?;
    queue.close().await?;
    let worker = log.batch_worker(&queue, 9, async move |jobs: Vec<Job>| {
        let (mut client, connection) = connect(&url, NoTls).await?;
        tokio::spawn(connection);
        let mut database = client.transaction().await?;
        for job in &jobs {
            job.ack_in(&mut database).await?;
        }
        database.commit().await?;
        tokio::time::sleep(pause).await;
        handled
    });
    let report = worker.one_group().run_until_drained().await?;
    assert_eq!(queue.totals().await?.acked, 3);
    Ok((counts(report), log.take_entries().len()))
}

mod postgres {
    use super::*;

    #[tokio::test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    async fn a_batch_that_its_handler_has_acked_succeeds() -> Outcome {
        assert_eq!(after_commit(Duration::ZERO, Ok(())).await?, ("succeeded 3".into(), 1));
        Ok(())
    }

    #[tokio::test]
    #[ignore = "needs PostgreSQL: cargo test -- --ignored ::postgres::"]
    async fn a_failure_after_the_commit_runs_no_half() -> Outcome {
        // In the longer pause, a renewal finds that the messages have been acked.
        for pause in [Duration::ZERO, LEASE / 2] {
            assert_eq!(after_commit(pause, fail_if(true)).await?, ("lost 3".into(), 1));
        }
        Ok(())
    }
}
