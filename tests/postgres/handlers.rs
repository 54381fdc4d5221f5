//! A worker's handler that acks inside its own transaction.

use std::sync::{Arc, Mutex};

use crate::harness::*;

async fn queues(config: QueueConfig) -> Result<(Queue, Queue)> {
    let broker =
        Broker::builder().schema(cluster::new_schema()).connect(cluster::shared().url()).await?;
    let next = broker.create_queue("next", QueueConfig::fifo()).await?;
    Ok((broker.create_queue("jobs", config).await?, next))
}

async fn the_ack_the_fact_and_the_follow_ups_commit_with_the_handlers_own_work() -> Outcome {
    for config in [QueueConfig::fifo(), QueueConfig::standard()] {
        let (queue, next) = queues(config).await?;
        let facts = queue.broker().create_fact_store("done", FactConfig::new()).await?;
        queue
            .send_batch(["A: commits", "B: fails once", "C: forgets"].map(message))
            .await?
            .all_ok()?;
        queue.close().await?;
        let target = next.clone();
        let handler = move |job: Job| {
            let target = target.clone();
            async move {
                let mut client = client(&cluster::shared().url()).await?;
                let mut database = client.transaction().await?;
                job.send_on_ack(&target, message(&format!("{}1", job.group())));
                job.ack_in(&mut database).await?;
                match (job.group(), job.attempts()) {
                    ("B", 1) => {
                        return Err(Failure::new("declined").after(Duration::from_millis(50)));
                    }
                    ("C", _) => database.rollback().await?,
                    _ => database.commit().await?,
                }
                job.send_on_ack(&target, message(&format!("{}2", job.group())));
                Ok(())
            }
        };
        let report =
            Worker::new(queue.clone(), handler).facts(facts.clone()).run_until_drained().await?;
        assert_eq!((report.succeeded, report.failed, report.lost), (3, 1, 0));
        let mut sent = Vec::from_iter(contents(&next).await?.split(' ').map(String::from));
        sent.sort();
        assert_eq!(sent, ["A1", "A2", "B1", "B2", "C1", "C2"]);
        let totals = queue.totals().await?;
        assert_eq!((totals.acked, totals.late_acks, facts.stats().await?.completed), (3, 0, 3));
    }
    Ok(())
}

async fn the_lease_is_extended_before_the_ack_and_is_not_missed_after_it() -> Outcome {
    let lease = Duration::from_secs(2);
    let (queue, _) = queues(QueueConfig::fifo().visibility_timeout(lease)).await?;
    let facts = queue.broker().create_fact_store("done", FactConfig::new()).await?;
    queue.send(message("A1")).await?;
    queue.close().await?;
    let losses = Arc::new(Mutex::new(Vec::new()));
    let noted = losses.clone();
    let handler = move |job: Job| {
        let noted = noted.clone();
        async move {
            let mut database =
                sqlx::PgPool::connect(&cluster::shared().url()).await?.begin().await?;
            tokio::time::sleep(lease + lease / 4).await;
            job.ack_in_sqlx(&mut database).await?;
            database.commit().await?;
            tokio::time::sleep(lease + lease / 4).await;
            noted.lock().unwrap().push(job.is_lost());
            Ok::<(), Failure>(())
        }
    };
    let report = Worker::new(queue.clone(), handler).facts(facts).run_until_drained().await?;
    assert_eq!((report.succeeded, report.lost, &losses.lock().unwrap()[..]), (1, 0, &[false][..]));
    let totals = queue.totals().await?;
    assert_eq!((totals.received, totals.acked, totals.late_acks), (1, 1, 0));
    Ok(())
}

async fn a_queue_in_memory_is_refused() -> Outcome {
    let queue = Broker::memory().create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1")).await?;
    queue.close().await?;
    let handler = async |job: Job| {
        let mut client = client(&cluster::shared().url()).await?;
        let error = job.ack_in(&mut client.transaction().await?).await.unwrap_err();
        assert!(error.to_string().contains("not on PostgreSQL"), "{error}");
        Ok::<(), Failure>(())
    };
    assert_eq!(Worker::new(queue, handler).run_until_drained().await?.failed, 0);
    Ok(())
}

cases! {
    the_ack_the_fact_and_the_follow_ups_commit_with_the_handlers_own_work,
    the_lease_is_extended_before_the_ack_and_is_not_missed_after_it,
    a_queue_in_memory_is_refused,
}
