//! What counts as an attempt, and what happens when a message has used them all.

use crate::harness::*;

const HELD: Option<Blocked> = Some(Blocked::Held(HoldReason::Poison));

async fn a_held_group_stops_until_it_is_resumed_and_others_flow(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("A1").await?;
    queue.fail("A1 A1").await?;
    queue.put("A2 B1").await?;
    t.advance(secs(86_400)).await;
    assert_eq!(queue.consume().await?, "B1");
    let listed = queue.groups(GroupQuery::new()).await?.groups;
    assert_eq!((listed.len(), &*listed[0].name, listed[0].blocked), (1, "A", HELD));
    assert!(queue.resume_group("A").await?);
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn resuming_gives_the_head_all_its_attempts_anew(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("A1").await?;
    queue.fail("A1").await?;
    queue.take("A1").await?.nack_after(secs(600)).await?;
    queue.resume_group("A").await?;
    queue.fail("A1").await?;
    let last = queue.take("A1").await?;
    assert_eq!((last.receive_count(), last.attempts()), (4, 2));
    last.nack().await?;
    assert_eq!(queue.blocked("A").await?, HELD);
    Ok(())
}

async fn an_expired_lease_is_a_failed_attempt(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("A1").await?;
    for expected in ["A1", "A1", ""] {
        assert_eq!(queue.offers().await?, expected);
        t.advance(secs(30)).await;
    }
    assert_eq!(queue.blocked("A").await?, HELD);
    Ok(())
}

async fn the_last_attempt_can_still_succeed(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("A1 A2").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn an_uncounted_nack_costs_no_attempt(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    queue.put("A1").await?;
    for count in 1..=5 {
        let delivery = queue.take("A1").await?;
        assert_eq!((delivery.receive_count(), delivery.attempts()), (count, 1));
        delivery.nack_with(Nack::new().uncounted().after(secs(1))).await?;
        t.advance(secs(1)).await;
    }
    queue.fail("A1").await?;
    assert_eq!(queue.blocked("A").await?, HELD);
    Ok(())
}

async fn a_failed_run_is_charged_only_to_its_head(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(2).await?;
    queue.put("A1 A2").await?;
    for _ in 0..2 {
        assert_eq!(queue.offers().await?, "A1 A2");
        t.advance(secs(30)).await;
    }
    assert_eq!(dead.contents().await?, "A1");
    let next = queue.take("A2").await?;
    assert_eq!((next.receive_count(), next.attempts()), (3, 1));
    Ok(())
}

async fn a_message_of_a_run_is_charged_once_those_before_it_are_acked(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.put("A1 A2 A3").await?;
    queue.take_runs().await?[0].ack().await?;
    t.advance(secs(30)).await;
    assert_eq!(dead.contents().await?, "A2");
    assert_eq!(queue.contents().await?, "A3");
    Ok(())
}

async fn a_queue_can_charge_every_message_of_a_failed_run(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    queue.reconfigure(queue.config().await?.count_every_receive(true)).await?;
    queue.put("A1 A2 A3").await?;
    assert_eq!(queue.offers().await?, "A1 A2 A3");
    t.advance(secs(30)).await;
    assert_eq!(dead.contents().await?, "A1 A2 A3");
    Ok(())
}

async fn a_new_policy_applies_to_attempts_already_made(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.fail("A1 A1 A1").await?;
    queue.reconfigure(fifo().hold_after(3)).await?;
    assert_eq!(queue.blocked("A").await?, HELD);
    assert_eq!(queue.offers().await?, "");
    Ok(())
}

cases! {
    a_held_group_stops_until_it_is_resumed_and_others_flow,
    resuming_gives_the_head_all_its_attempts_anew,
    an_expired_lease_is_a_failed_attempt,
    the_last_attempt_can_still_succeed,
    an_uncounted_nack_costs_no_attempt,
    a_failed_run_is_charged_only_to_its_head,
    a_message_of_a_run_is_charged_once_those_before_it_are_acked,
    a_queue_can_charge_every_message_of_a_failed_run,
    a_new_policy_applies_to_attempts_already_made,
}
