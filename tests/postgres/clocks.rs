//! Steps of the server's own clock. They need libfaketime, and follow real time.

use std::time::SystemTime;

use crate::harness::*;

const HOUR: Duration = Duration::from_secs(3600);

fn server() -> Cluster {
    let server = Cluster::start("fsync = off");
    server.restart_with_settable_clock();
    server
}

/// A1 is in flight, B1 is delayed, H1 is in the history, and all of that lasts an hour.
async fn fill(broker: &Broker) -> Result<(Queue, Delivery)> {
    let config = QueueConfig::fifo().retention(2 * HOUR).keep_history(HOUR).dedup_window(HOUR);
    let queue = broker.create_queue("jobs", config.visibility_timeout(HOUR)).await?;
    queue.send_batch([message("H1").dedup_id("key"), message("A1")]).await?.all_ok()?;
    queue.receive().await?.ack().await?;
    queue.send(message("B1").delay(HOUR)).await?;
    let delivery = queue.receive().await?;
    Ok((queue, delivery))
}

/// By how many whole days the time of a new message is ahead of the true time.
async fn days_ahead(queue: &Queue) -> Result<i64> {
    queue.send(message("T1")).await?;
    let shown = queue.peek(PeekQuery::new().group("T")).await?[0].sent_at();
    queue.purge_group("T").await?;
    let seconds =
        |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_secs_f64();
    Ok(((seconds(shown) - seconds(SystemTime::now())) / 86_400.0).round() as i64)
}

async fn a_step_ends_nothing_for_any_process_and_shows_in_new_times() -> Outcome {
    let server = server();
    let (one, two) = (Broker::connect(server.url()).await?, Broker::connect(server.url()).await?);
    let ((first, delivery), second) = (fill(&one).await?, two.queue("jobs").await?);
    for days in [5, -5, 400] {
        server.set_clock(&format!("{days:+}d"));
        assert_eq!((days_ahead(&first).await?, days_ahead(&second).await?), (days, days));
        let late_comer = Broker::connect(server.url()).await?.queue("jobs").await?;
        for queue in [&first, &second, &late_comer] {
            let stats = queue.stats().await?;
            assert_eq!((stats.in_flight, stats.delayed, stats.history), (1, 1, 1), "{days}");
            assert!(queue.send(message("H1").dedup_id("key")).await?.is_duplicate());
        }
    }
    delivery.ack().await?;

    // Time that stood still until the server's clock had caught up would never end this delay.
    first.send(message("C1").delay(Duration::from_millis(500))).await?;
    server.set_clock("+0d");
    assert_eq!(second.receive().await?.body(), "C1");
    Ok(())
}

async fn a_step_during_a_transaction_of_the_users_own_loses_no_lease() -> Outcome {
    let server = server();
    let (broker, mut client) = (Broker::connect(server.url()).await?, client(&server.url()).await?);
    let (queue, delivery) = fill(&broker).await?;
    let mut own = client.transaction().await?;
    server.set_clock("+5d");
    broker.transaction().ack(&queue, &delivery).apply_in(&mut own).await?;
    own.commit().await?;
    assert_eq!(contents(&queue).await?, "B1");
    Ok(())
}

async fn a_clock_that_is_ahead_at_a_connect_destroys_no_message() -> Outcome {
    let server = server();
    let broker = Broker::connect(server.url()).await?;
    drop(fill(&broker).await?);
    broker.close().await?;
    for days in [365, 0] {
        server.set_clock(&format!("{days:+}d"));
        let broker = Broker::connect(server.url()).await?;
        let queue = broker.queue("jobs").await?;
        assert_eq!((contents(&queue).await?, days_ahead(&queue).await?), ("A1 B1".into(), days));
        assert_eq!(queue.replay(ReplayQuery::new()).await?.next().await.unwrap()?.body(), "H1");
        broker.close().await?;
    }
    Ok(())
}

async fn retention_and_the_history_still_end_after_downtime() -> Outcome {
    let (server, second) = (server(), Duration::from_secs(1));
    Broker::connect(server.url()).await?.close().await?;
    server.set_clock("+5d");
    let config = QueueConfig::fifo().retention(2 * second).keep_history(second);
    let queue = Broker::connect(server.url()).await?.create_queue("jobs", config).await?;
    queue.send_batch(["A1", "B1"].map(message)).await?.all_ok()?;
    queue.receive().await?.ack().await?;
    while queue.stats().await.map(|stats| stats.history + stats.messages())? > 0 {
        tokio::time::sleep(second / 10).await;
    }
    Ok(())
}

cases! {
    a_step_ends_nothing_for_any_process_and_shows_in_new_times,
    a_step_during_a_transaction_of_the_users_own_loses_no_lease,
    a_clock_that_is_ahead_at_a_connect_destroys_no_message,
    retention_and_the_history_still_end_after_downtime,
}
