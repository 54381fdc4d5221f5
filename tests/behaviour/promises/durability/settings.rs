//! A queue's settings after a crash.

use crate::harness::*;

async fn every_setting_survives_alone_and_with_the_others(t: &Fixture) -> Outcome {
    let changes: [fn(QueueConfig) -> QueueConfig; 18] = [
        |config| config.visibility_timeout(None),
        |config| config.visibility_timeout(Duration::from_nanos(1_000_001)),
        |config| config.delay(secs(2)),
        |config| config.retention(limits::DURATION),
        |config| config.dedup_window(secs(0)),
        |config| config.dedup_window(secs(3)),
        |config| config.dedup_scope(DedupScope::Group),
        |config| config.content_dedup(true),
        |config| config.content_hash(ContentHash::Sha256),
        |config| config.require_dedup_id(true),
        |config| config.hold_after(u32::MAX),
        |config| config.dead_letter_queue("jobs"),
        |config| config.dead_letter_after(4, "dead ☃"),
        |config| config.count_every_receive(true),
        |config| config.max_body_bytes(5),
        |config| config.max_backlog_bytes(u64::MAX),
        |config| config.max_group_bytes(6),
        |config| config.max_window_bytes(70),
    ];
    t.broker().create_queue("dead ☃", fifo()).await?;
    let queue = t.queue(fifo()).await?;
    let all = changes.iter().fold(fifo(), |config, change| change(config));
    for config in changes.map(|change| change(fifo())).into_iter().chain([all, fifo()]) {
        queue.reconfigure(config.clone()).await?;
        t.cut_power();
        assert_eq!(queue.config().await?, config);
    }
    Ok(())
}

async fn the_kind_survives(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A2").await?;
    t.cut_power();
    assert_eq!(queue.config().await?, standard());
    assert_matches!(t.queue(fifo()).await, Err(Error::WrongKind { .. }));
    assert_eq!(bodies(&queue.receive_batch(10).await?), "A1 A2");
    Ok(())
}

async fn what_was_stored_still_counts_against_each_limit(t: &Fixture) -> Outcome {
    let limits = fifo().max_backlog_bytes(3 * SIZE + 1).max_group_bytes(SIZE + 1);
    let queue = t.queue(limits.max_window_bytes(40)).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    t.cut_power();
    assert_eq!(full(queue.put("A2").await).0, Limit::GroupBacklog("A".into()));
    assert_eq!(full(queue.send(message("B1").dedup_id("y")).await).0, Limit::Window);
    queue.put("B1 C1").await?;
    assert_eq!(full(queue.put("D1").await).0, Limit::Backlog);
    Ok(())
}

async fn closing_a_queue_is_not_a_setting(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.close().await?;
    queue.reconfigure(fifo().hold_after(9)).await?;
    t.cut_power();
    queue.put("A2").await?;
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

cases! {
    needs a durable store:
    every_setting_survives_alone_and_with_the_others,
    the_kind_survives,
    what_was_stored_still_counts_against_each_limit,
    closing_a_queue_is_not_a_setting,
}
