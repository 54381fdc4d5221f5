//! Creating, finding, changing and deleting queues.

use crate::harness::*;

async fn handles_to_one_name_share_one_queue(t: &Fixture) -> Outcome {
    t.queue(fifo()).await?.put("A1").await?;
    let found = t.broker().queue("jobs").await?;
    assert_eq!((found.name(), found.kind()), ("jobs", QueueKind::Fifo));
    assert_eq!(found.consume().await?, "A1");
    Ok(())
}

async fn a_lookup_creates_nothing(t: &Fixture) -> Outcome {
    let broker = t.broker();
    assert_matches!(broker.queue("jobs").await, Err(Error::QueueNotFound { name, .. }) if name == "jobs");
    assert_matches!(broker.delete_queue("jobs").await, Err(Error::QueueNotFound { .. }));
    assert_eq!(broker.list_queues().await?.len(), 0);
    Ok(())
}

async fn queues_are_listed_in_the_order_of_their_names(t: &Fixture) -> Outcome {
    for name in ["b", "zäh/1 ☃", "a", "B"] {
        t.broker().create_queue(name, fifo()).await?;
    }
    let queues = t.broker().list_queues().await?;
    assert_eq!(Vec::from_iter(queues.iter().map(Queue::name)), ["B", "a", "b", "zäh/1 ☃"]);
    Ok(())
}

async fn queues_share_neither_groups_nor_keys(t: &Fixture) -> Outcome {
    for name in ["one", "two"] {
        let queue = t.broker().create_queue(name, fifo()).await?;
        assert!(!queue.send(message("A1").dedup_id("x")).await?.is_duplicate());
        assert_eq!(queue.offers().await?, "A1");
    }
    Ok(())
}

async fn the_defaults_lose_and_reorder_nothing(t: &Fixture) -> Outcome {
    let config = t.queue(fifo()).await?.config().await?;
    assert_eq!(config.get_visibility_timeout(), Some(secs(30)));
    assert_eq!((config.get_dedup_window(), config.get_delay()), (secs(300), secs(0)));
    assert_eq!((config.get_poison_policy(), config.get_retention()), (PoisonPolicy::Retry, None));
    assert_eq!((config.get_max_body_bytes(), config.get_max_window_bytes()), (1 << 20, 2 << 30));
    assert_eq!((config.get_max_backlog_bytes(), config.get_max_group_bytes()), (1 << 30, 1 << 29));
    Ok(())
}

async fn creating_again_keeps_the_contents_and_applies_the_config(t: &Fixture) -> Outcome {
    let first = t.queue(fifo().hold_after(3)).await?;
    first.send(message("A1").dedup_id("x")).await?;
    let second = t.queue(fifo().visibility_timeout(secs(5))).await?;
    assert_eq!(first.config().await?, fifo().hold_after(3).visibility_timeout(secs(5)));
    assert!(second.send(message("A1").dedup_id("x")).await?.is_duplicate());
    assert_eq!(second.take("A1").await?.deadline(), Some(t.now() + secs(5)));
    Ok(())
}

async fn the_kind_cannot_change(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    assert_matches!(t.queue(standard()).await, Err(Error::WrongKind { kind: QueueKind::Fifo, .. }));
    assert_matches!(queue.reconfigure(standard()).await, Err(Error::WrongKind { .. }));
    assert_eq!(queue.config().await?, fifo());
    Ok(())
}

async fn live_leases_keep_their_deadlines_when_the_timeout_changes(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1").await?;
    let _for_30_seconds = queue.take("A1").await?;
    queue.reconfigure(fifo().visibility_timeout(secs(5))).await?;
    let _for_5_seconds = queue.take("B1").await?;
    t.advance(secs(5)).await;
    assert_eq!(queue.offers().await?, "B1");
    Ok(())
}

async fn deleting_a_queue_fails_its_waiters_and_handles(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_group_bytes(SIZE)).await?;
    queue.put("A1").await?;
    let delivery = queue.take("A1").await?;
    let receiver = t.waiting(queue.receive()).await;
    let sender = t.waiting(queue.send_wait(message("A2"))).await;
    let drained = t.waiting(queue.drained()).await;
    t.broker().delete_queue("jobs").await?;
    assert_matches!(receiver.woken().await, Err(Error::QueueDeleted));
    assert_eq!(sender.woken().await.unwrap_err().error(), &Error::QueueDeleted);
    assert_eq!(drained.woken().await, Err(Error::QueueDeleted));
    assert_eq!(delivery.ack().await, Err(Error::QueueDeleted));
    assert_eq!(queue.put("B1").await, Err(Error::QueueDeleted));
    assert_eq!(queue.stats().await, Err(Error::QueueDeleted));
    assert_eq!(delivery.body(), "A1");
    Ok(())
}

async fn a_queue_made_again_starts_empty_and_old_handles_stay_dead(t: &Fixture) -> Outcome {
    let old = t.queue(fifo()).await?;
    old.send(message("A1").dedup_id("x")).await?;
    t.broker().delete_queue("jobs").await?;
    let new = t.queue(fifo()).await?;
    assert!(!new.send(message("A2").dedup_id("x")).await?.is_duplicate());
    assert_matches!(old.try_receive().await, Err(Error::QueueDeleted));
    assert_eq!(new.consume().await?, "A2");
    Ok(())
}

async fn a_dead_letter_queue_that_has_gone_can_be_kept_or_unset(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(3).await?;
    t.broker().delete_queue(dead.name()).await?;
    queue.reconfigure(queue.config().await?.hold_after(3)).await?;
    queue.reconfigure(queue.config().await?.without_dead_letter_queue()).await?;
    assert_eq!(queue.config().await?, fifo().hold_after(3));
    Ok(())
}

cases! {
    handles_to_one_name_share_one_queue,
    a_lookup_creates_nothing,
    queues_are_listed_in_the_order_of_their_names,
    queues_share_neither_groups_nor_keys,
    the_defaults_lose_and_reorder_nothing,
    creating_again_keeps_the_contents_and_applies_the_config,
    the_kind_cannot_change,
    live_leases_keep_their_deadlines_when_the_timeout_changes,
    deleting_a_queue_fails_its_waiters_and_handles,
    a_queue_made_again_starts_empty_and_old_handles_stay_dead,
    a_dead_letter_queue_that_has_gone_can_be_kept_or_unset,
}
