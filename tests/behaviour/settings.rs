//! Changing some of a queue's settings, and leaving the others as they are.

use crate::harness::*;

/// No setting has its default.
fn tuned() -> QueueConfig {
    fifo()
        .visibility_timeout(None)
        .delay(secs(2))
        .retention(secs(9000))
        .dedup_window(secs(3600))
        .dedup_scope(DedupScope::Group)
        .content_dedup(true)
        .content_hash(ContentHash::Sha256)
        .require_dedup_id(true)
        .hold_after(3)
        .dead_letter_queue("jobs")
        .count_every_receive(true)
        .max_body_bytes(5000)
        .max_backlog_bytes(60_000)
        .max_group_bytes(7000)
        .max_window_bytes(8000)
        .keep_history(secs(3600))
        .max_history_bytes(9000)
        .label("owner", "billing")
}

async fn opening_with_the_defaults_destroys_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(tuned()).await?;
    queue.put("A1").await?;
    t.advance(secs(600)).await;
    queue.consume().await?;
    let second = t.queue(fifo()).await?;
    assert_eq!(second.config().await?, tuned());
    assert_eq!(second.stats().await?.history, 1);
    assert!(second.send(message("A1")).await?.is_duplicate());
    Ok(())
}

async fn each_setting_applies_alone_even_with_its_default_value(t: &Fixture) -> Outcome {
    let resets: [fn(QueueConfig) -> QueueConfig; 18] = [
        |config| config.visibility_timeout(secs(30)),
        |config| config.delay(secs(0)),
        |config| config.retention(None),
        |config| config.dedup_window(secs(300)),
        |config| config.dedup_scope(DedupScope::Queue),
        |config| config.content_dedup(false),
        |config| config.content_hash(ContentHash::Blake3),
        |config| config.require_dedup_id(false),
        |config| config.poison_policy(PoisonPolicy::Retry),
        |config| config.without_dead_letter_queue(),
        |config| config.count_every_receive(false),
        |config| config.max_body_bytes(1 << 20),
        |config| config.max_backlog_bytes(1 << 30),
        |config| config.max_group_bytes(None),
        |config| config.max_window_bytes(2 << 30),
        |config| config.keep_history(secs(0)),
        |config| config.max_history_bytes(1 << 30),
        |config| config.without_label("owner"),
    ];
    for reset in resets {
        assert_eq!(reset(fifo()), fifo(), "equality ignores what was set");
        assert_ne!(reset(tuned()), tuned());
        assert_eq!(t.queue(tuned()).await?.config().await?, tuned());
        assert_eq!(t.queue(reset(fifo())).await?.config().await?, reset(tuned()));
    }
    Ok(())
}

async fn a_config_that_was_read_back_sets_every_setting(t: &Fixture) -> Outcome {
    let plain = t.broker().create_queue("plain", fifo().label("tier", "1")).await?;
    let queue = t.queue(tuned()).await?;
    t.queue(plain.config().await?).await?;
    assert_eq!(queue.config().await?, fifo().label("owner", "billing").label("tier", "1"));
    Ok(())
}

async fn defaults_apply_only_to_a_new_queue(t: &Fixture) -> Outcome {
    let declared = tuned().into_defaults().max_body_bytes(10);
    let queue = t.queue(declared.clone()).await?;
    assert_eq!(queue.config().await?, declared);
    queue.reconfigure(fifo()).await?;
    assert_eq!(t.queue(declared).await?.config().await?, fifo().max_body_bytes(10));
    Ok(())
}

async fn what_is_set_is_checked_together_with_what_is_stored(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().dead_letter_after(3, "jobs")).await?;
    t.queue(fifo().poison_policy(PoisonPolicy::DeadLetterAfter(5))).await?;
    let refused = t.queue(fifo().delay(secs(1)).without_dead_letter_queue()).await;
    assert!(invalid(refused).starts_with("invalid dead_letter_queue: not set"));
    assert_eq!(queue.config().await?, fifo().dead_letter_after(5, "jobs"));
    Ok(())
}

async fn an_update_that_fails_or_is_refused_changes_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(tuned()).await?;
    assert_eq!(queue.try_update_config(|_| Err(Error::Drained)).await, Err(Error::Drained));
    invalid(queue.update_config(|config| config.delay(secs(1)).hold_after(0)).await);
    invalid(queue.update_config(|config| config.dead_letter_queue("missing")).await);
    assert_matches!(queue.update_config(|_| standard()).await, Err(Error::WrongKind { .. }));
    assert_eq!(queue.config().await?, tuned());
    Ok(())
}

async fn updates_at_the_same_time_are_all_kept(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().max_body_bytes(1)).await?;
    in_parallel(4, &queue, async |queue, _| {
        for _ in 0..25 {
            let raise = |config: QueueConfig| {
                let bytes = config.get_max_body_bytes();
                std::thread::yield_now();
                config.max_body_bytes(bytes + 1)
            };
            queue.update_config(raise).await?;
        }
        Ok(())
    })
    .await?;
    assert_eq!(queue.config().await?, fifo().max_body_bytes(101));
    Ok(())
}

cases! {
    opening_with_the_defaults_destroys_nothing,
    each_setting_applies_alone_even_with_its_default_value,
    a_config_that_was_read_back_sets_every_setting,
    defaults_apply_only_to_a_new_queue,
    what_is_set_is_checked_together_with_what_is_stored,
    an_update_that_fails_or_is_refused_changes_nothing,
    updates_at_the_same_time_are_all_kept,
}
