//! What makes two sends duplicates: ID or content, scope, and the length of the window.

use crate::harness::*;

async fn by_default_a_send_without_an_id_is_not_deduplicated(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A1").await?;
    assert_eq!(queue.stats().await?.window_keys, 0);
    assert_eq!(queue.consume().await?, "A1 A1");
    Ok(())
}

async fn the_scope_decides_whether_groups_share_keys(t: &Fixture) -> Outcome {
    for (scope, expected) in
        [(DedupScope::Queue, "body id"), (DedupScope::Group, "body body id id")]
    {
        let queue = t.queue(fifo().content_dedup(true).dedup_scope(scope)).await?;
        for sent in [Message::new("body"), Message::new("id").dedup_id("x")] {
            queue
                .send_batch(["A", "B", "A"].map(|group| sent.clone().group(group)))
                .await?
                .all_ok()?;
        }
        assert_eq!(queue.consume().await?, expected);
        t.broker().delete_queue("jobs").await?;
    }
    Ok(())
}

async fn a_group_and_an_id_do_not_run_together(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().dedup_scope(DedupScope::Group)).await?;
    for (group, id) in [("ab", "c"), ("a", "bc"), ("c", "ab")] {
        assert!(!queue.send(Message::new("").group(group).dedup_id(id)).await?.is_duplicate());
    }
    Ok(())
}

async fn content_is_the_body_alone_and_an_explicit_id_wins(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().content_dedup(true)).await?;
    queue.put("A1").await?;
    assert!(queue.send(message("A1").attribute("try", 2)).await?.is_duplicate());
    assert!(!queue.send(message("A1").dedup_id("x")).await?.is_duplicate());
    assert!(!queue.send(message("A2")).await?.is_duplicate());
    Ok(())
}

async fn the_content_key_is_the_blake3_hash_in_hex(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().content_dedup(true)).await?;
    queue.put("A1").await?;
    assert!(queue.send(message("A2").dedup_id(blake3::hash(b"A1").to_hex())).await?.is_duplicate());
    Ok(())
}

async fn a_change_of_content_hash_keeps_every_key(t: &Fixture) -> Outcome {
    const SHA_256_OF_ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let queue = t.queue(fifo().content_dedup(true)).await?;
    queue.put("A1").await?;
    t.queue(fifo().content_hash(ContentHash::Sha256).dedup_scope(DedupScope::Group)).await?;
    queue.put("A1 abc").await?;
    let as_sqs_sends_it = message("A1").dedup_id(ContentHash::Sha256.dedup_id(b"A1"));
    assert!(queue.send(as_sqs_sends_it).await?.is_duplicate());
    assert!(queue.send(message("a2").dedup_id(SHA_256_OF_ABC)).await?.is_duplicate());
    assert!(!queue.send(message("A1").dedup_id("0".repeat(64))).await?.is_duplicate());
    assert_eq!(queue.consume().await?, "A1 abc A1");
    Ok(())
}

async fn a_queue_can_require_an_id(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().require_dedup_id(true)).await?;
    assert!(invalid(queue.put("A1").await).starts_with("invalid dedup_id: not set;"));
    queue.send(message("A2").dedup_id("x")).await?;
    queue.reconfigure(fifo().require_dedup_id(true).content_dedup(true)).await?;
    queue.put("A3").await?;
    assert_eq!(queue.consume().await?, "A2 A3");
    Ok(())
}

async fn a_window_of_zero_turns_deduplication_off_and_forgets_the_keys(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    for window in [300, 0, 0, 300] {
        queue.reconfigure(fifo().dedup_window(secs(window))).await?;
        assert!(!queue.send(message("A1").dedup_id("x")).await?.is_duplicate());
    }
    Ok(())
}

async fn a_window_of_days_covers_a_long_outage(t: &Fixture) -> Outcome {
    let window = secs(90 * 24 * 3600);
    let queue = t.queue(fifo().dedup_window(window)).await?;
    let sent = queue.send(message("A1").dedup_id("x")).await?;
    t.advance(window - millis(1)).await;
    assert_eq!(queue.send(message("A1").dedup_id("x")).await?.id(), sent.id());
    t.advance(millis(1)).await;
    assert!(!queue.send(message("A1").dedup_id("x")).await?.is_duplicate());
    Ok(())
}

async fn a_shorter_window_applies_to_live_keys(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.send(message("A1").dedup_id("old")).await?;
    t.advance(secs(20)).await;
    queue.send(message("A2").dedup_id("new")).await?;
    queue.reconfigure(fifo().dedup_window(secs(10))).await?;
    assert!(!queue.send(message("A1").dedup_id("old")).await?.is_duplicate());
    assert!(queue.send(message("A2").dedup_id("new")).await?.is_duplicate());
    Ok(())
}

cases! {
    by_default_a_send_without_an_id_is_not_deduplicated,
    the_scope_decides_whether_groups_share_keys,
    a_group_and_an_id_do_not_run_together,
    content_is_the_body_alone_and_an_explicit_id_wins,
    the_content_key_is_the_blake3_hash_in_hex,
    a_change_of_content_hash_keeps_every_key,
    a_queue_can_require_an_id,
    a_window_of_zero_turns_deduplication_off_and_forgets_the_keys,
    a_window_of_days_covers_a_long_outage,
    a_shorter_window_applies_to_live_keys,
}
