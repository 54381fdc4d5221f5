//! A step of the wall clock changes the times that are shown, and ends nothing.

use std::time::SystemTime;

use crate::harness::*;

const FIVE_DAYS: Duration = Duration::from_secs(5 * 24 * 3600);

async fn all_ends_on_time(t: &Fixture, stepped: SystemTime) -> Outcome {
    let config = fifo().retention(secs(400)).keep_history(secs(400));
    let (queue, facts) =
        (t.queue(config).await?, t.facts(FactConfig::new().retention(secs(90))).await?);
    queue.send(message("H1").dedup_id("key")).await?;
    queue.consume().await?;
    queue.put("A1").await?;
    let _in_flight = queue.take("A1").await?;
    queue.send(message("B1").delay(secs(60))).await?;
    facts.take("done").await?.complete("").await?;

    t.set_clock(stepped);
    queue.put("C1").await?;
    assert_eq!(queue.peek(PeekQuery::new().group("C")).await?[0].sent_at(), stepped);
    let head = queue.group("A").await?.unwrap().head.unwrap();
    assert_eq!(head.blocked_until, Some(stepped + secs(30)));

    let mut elapsed = 0;
    // The messages that are visible, in flight and delayed, and then keys, facts and acked messages.
    for (second, expected) in [
        (29, ((1, 1, 1), 1, 1, 1)),
        (30, ((2, 0, 1), 1, 1, 1)),
        (59, ((2, 0, 1), 1, 1, 1)),
        (89, ((3, 0, 0), 1, 1, 1)),
        (299, ((3, 0, 0), 1, 0, 1)),
        (399, ((3, 0, 0), 0, 0, 1)),
        (401, ((0, 0, 0), 0, 0, 0)),
    ] {
        t.advance(secs(second - std::mem::replace(&mut elapsed, second))).await;
        let (stats, completed) = (queue.stats().await?, facts.stats().await?.completed);
        let found = (queue.counts().await?, stats.window_keys, completed, stats.history);
        assert_eq!(found, expected, "after {second} s");
    }
    Ok(())
}

async fn a_step_forward_ends_nothing_early(t: &Fixture) -> Outcome {
    all_ends_on_time(t, t.now() + FIVE_DAYS).await
}

async fn a_step_back_ends_nothing_late(t: &Fixture) -> Outcome {
    all_ends_on_time(t, t.now() - FIVE_DAYS).await
}

cases! {
    a_step_forward_ends_nothing_early,
    a_step_back_ends_nothing_late,
}
