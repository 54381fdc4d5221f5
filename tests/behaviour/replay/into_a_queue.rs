//! Sending a history again.

use super::{keeping, pass, pass_many};
use crate::harness::*;

async fn a_consumer_that_lost_three_days_catches_up(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(7 * 86_400)).await?;
    for day in ["A1 B1", "A2", "B2 A3", "A4"] {
        pass(&queue, day).await?;
        t.advance(secs(86_400)).await;
    }
    let target = t.broker().create_queue("catch-up", fifo()).await?;
    let lost_days = ReplayQuery::new().since(t.now() - secs(3 * 86_400));
    assert_eq!(queue.replay_into(lost_days, &target).await?, 4);
    assert_eq!(target.consume().await?, "A2 B2 A3 A4");
    assert_eq!((&*queue.contents().await?, queue.stats().await?.history), ("", 6));
    Ok(())
}

async fn each_is_a_new_message_that_the_window_does_not_drop(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    let original = message(&large("A1")).dedup_id("x").attribute("try", 3).delay(secs(5));
    let sent = queue.send(original.clone()).await?;
    t.advance(secs(5)).await;
    queue.consume().await?;
    assert_eq!(queue.replay_into(ReplayQuery::new(), &queue).await?, 1);
    let copy = queue.take(&large("A1")).await?;
    assert_ne!(copy.id(), sent.id());
    assert_eq!((copy.group(), copy.dedup_id(), copy.receive_count()), ("A", Some("x"), 1));
    assert_eq!(copy.attribute("try"), Some(&3.into()));
    assert_eq!(queue.send(original).await?.id(), sent.id());

    // The copy has a body of its own.
    copy.ack().await?;
    assert_eq!(queue.history().await?, large("A1 A1"));
    Ok(())
}

async fn it_waits_for_room_in_a_target_smaller_than_the_range(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    let target = t.broker().create_queue("small", fifo().max_group_bytes(2 * SIZE)).await?;
    pass(&queue, "A1 A2 A3 A4 A5").await?;
    let mut replay = t.waiting(queue.replay_into(ReplayQuery::new(), &target)).await;
    assert_eq!(target.consume().await?, "A1 A2");
    assert!(replay.still_waits().await);
    assert_eq!(target.consume().await?, "A3 A4");
    assert_eq!(replay.woken().await?, 5);
    assert_eq!(target.consume().await?, "A5");
    Ok(())
}

async fn one_that_stops_says_where_to_go_on(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    let target = t.broker().create_queue("strict", fifo().max_body_bytes(3001)).await?;
    let mut names = pass_many(&queue, 100).await?;
    names.extend([large(&"A".repeat(30)), "A9".into()]);
    pass(&queue, &names[100..].join(" ")).await?;
    let stopped = queue.replay_into(ReplayQuery::new(), &target).await;
    let Err(Error::ReplayIncomplete { sent: 100, last_sequence, cause, .. }) = stopped else {
        panic!("{stopped:?}");
    };
    assert!(cause.to_string().contains("body"), "{cause}");
    target.reconfigure(fifo()).await?;
    assert_eq!(queue.replay_into(ReplayQuery::new().after(last_sequence), &target).await?, 2);
    let mut arrived = target.peek(PeekQuery::new().limit(1000)).await?;
    arrived.sort_by_key(|message| message.sequence());
    assert!(bodies(&arrived) == names.join(" "));
    Ok(())
}

async fn the_deletion_of_the_target_ends_the_wait(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    let target = t.broker().create_queue("small", fifo().max_group_bytes(SIZE)).await?;
    pass(&queue, "A1 A2").await?;
    let replay = t.waiting(queue.replay_into(ReplayQuery::new(), &target)).await;
    t.broker().delete_queue("small").await?;
    assert_matches!(
        replay.woken().await,
        Err(Error::ReplayIncomplete { sent: 1, cause, .. }) if *cause == Error::QueueDeleted
    );
    Ok(())
}

cases! {
    a_consumer_that_lost_three_days_catches_up,
    each_is_a_new_message_that_the_window_does_not_drop,
    it_waits_for_room_in_a_target_smaller_than_the_range,
    one_that_stops_says_where_to_go_on,
    the_deletion_of_the_target_ends_the_wait,
}
