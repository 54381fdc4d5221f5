//! A queue goes on during a replay, and neither disturbs the other.

use super::{assert_bodies, keeping, pass, pass_many};
use crate::harness::*;

async fn a_replay_changes_nothing_and_can_be_repeated(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    pass(&queue, "A1 B1").await?;
    queue.put("A2 A3 B2").await?;
    let in_flight = queue.take("A2").await?;
    let before = queue.stats().await?;
    for _ in 0..2 {
        assert_eq!(queue.history().await?, "A1 B1");
    }
    assert_eq!(queue.stats().await?, before);
    in_flight.ack().await?;
    assert_eq!(queue.consume().await?, "B2 A3");
    Ok(())
}

async fn a_replay_blocks_no_group_and_leaves_out_later_acks(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    let mut names = pass_many(&queue, 200).await?;
    queue.put("Z1").await?;
    let amid_the_range = queue.take("Z1").await?;
    names.extend(pass_many(&queue, 10).await?);

    let mut replay = queue.replay(ReplayQuery::new()).await?;
    let mut found = vec![replay.next().await.unwrap()?];
    amid_the_range.ack().await?;
    while let Some(message) = replay.next().await {
        found.push(message?);
        if found.len() % 20 == 0 {
            pass(&queue, "A9").await?;
        }
    }
    assert_bodies(&found, &names);
    Ok(())
}

async fn a_replay_that_is_overtaken_by_expiry_says_how_much_it_missed(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    pass_many(&queue, 200).await?;
    t.advance(secs(50)).await;
    pass(&queue, "A9").await?;
    let mut replay = queue.replay(ReplayQuery::new()).await?;
    replay.next().await.unwrap()?;
    t.advance(secs(60)).await;
    let (rest, end) = replay.rest().await;
    assert_eq!(rest.last().unwrap().body(), "A9");
    assert_matches!(end, Err(Error::HistoryLost { missed, .. }) if missed == 200 - rest.len() as u64);
    Ok(())
}

async fn so_does_one_that_had_not_been_read_at_all(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100).max_history_bytes(3 * SIZE)).await?;
    pass(&queue, "A1 A2 A3").await?;
    let replay = queue.replay(ReplayQuery::new()).await?;
    pass(&queue, "A4 A5").await?;
    let (rest, end) = replay.rest().await;
    assert_bodies(&rest, &["A3".into()]);
    assert_matches!(end, Err(Error::HistoryLost { missed: 2, .. }));
    Ok(())
}

async fn a_replay_ends_with_an_error_when_its_queue_is_deleted(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    pass_many(&queue, 200).await?;
    let mut replay = queue.replay(ReplayQuery::new()).await?;
    replay.next().await.unwrap()?;
    t.broker().delete_queue("jobs").await?;
    assert_matches!(replay.rest().await.1, Err(Error::QueueDeleted));
    Ok(())
}

cases! {
    a_replay_changes_nothing_and_can_be_repeated,
    a_replay_blocks_no_group_and_leaves_out_later_acks,
    a_replay_that_is_overtaken_by_expiry_says_how_much_it_missed,
    so_does_one_that_had_not_been_read_at_all,
    a_replay_ends_with_an_error_when_its_queue_is_deleted,
}
