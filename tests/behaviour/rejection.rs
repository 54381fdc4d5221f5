//! A permanent nack gives up on a message, whatever attempts it has left.

use crate::harness::*;

const HELD: Option<Blocked> = Some(Blocked::Held(HoldReason::Poison));

fn for_good() -> Nack {
    Nack::new().permanent().reason("does not parse")
}

async fn it_dead_letters_at_once_under_every_policy(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(9).await?;
    for config in [fifo().dead_letter_after(9, "dead"), fifo(), fifo().hold_after(9)] {
        queue.reconfigure(config.dead_letter_queue("dead")).await?;
        queue.put("A1 A2").await?;
        queue.take("A1").await?.nack_with(for_good().after(secs(60)).uncounted()).await?;
        assert_eq!(queue.consume().await?, "A2");
        let letter = dead.take("A1").await?;
        assert!(letter.dead_letter().unwrap().reason.as_ref().unwrap().contains("does not parse"));
        letter.ack().await?;
    }
    Ok(())
}

async fn with_no_dead_letter_queue_it_holds_the_group_until_that_is_resumed(
    t: &Fixture,
) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 B1").await?;
    queue.take("A1").await?.nack_with(for_good()).await?;
    t.advance(secs(86_400)).await;
    assert_eq!((&*queue.consume().await?, queue.blocked("A").await?), ("B1", HELD));
    let head = queue.peek(PeekQuery::new()).await?.remove(0);
    assert!(head.last_error().unwrap().contains("does not parse"));
    assert!(queue.resume_group("A").await?);
    queue.fail("A1").await?;
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn a_missing_dead_letter_queue_holds_the_group(t: &Fixture) -> Outcome {
    let (queue, _) = t.with_dead_letters(9).await?;
    t.broker().delete_queue("dead").await?;
    queue.put("A1").await?;
    queue.take("A1").await?.nack_with(for_good()).await?;
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::DeadLetterQueueGone)));
    Ok(())
}

async fn in_a_run_it_takes_effect_in_turn(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(9).await?;
    queue.put("A1 A2 A3").await?;
    let run = queue.take_runs().await?;
    run[1].nack_with(for_good()).await?;
    queue.nack_batch([&run[0], &run[2]], Nack::new()).await?.all_ok()?;
    let again = queue.take_runs().await?;
    assert_eq!((&*bodies(&again), &*dead.contents().await?), ("A1", ""));
    again[0].ack().await?;
    assert_eq!((&*queue.consume().await?, &*dead.contents().await?), ("A3", "A2"));
    Ok(())
}

async fn it_needs_the_lease_and_ends_it(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let stalled = queue.take("A1").await?;
    t.advance(secs(30)).await;
    assert_eq!(lost(stalled.nack_with(for_good()).await).0, LeaseEnd::Expired);
    let current = queue.take("A1").await?;
    current.nack_with(for_good()).await?;
    assert_eq!(lost(current.ack().await).0, LeaseEnd::Released);
    assert_eq!(queue.counts().await?.1, 0);
    Ok(())
}

async fn on_a_standard_queue_it_stops_only_its_own_message(t: &Fixture) -> Outcome {
    let queue = t.queue(standard()).await?;
    queue.put("A1 A2").await?;
    queue.take("A1").await?.nack_with(for_good()).await?;
    assert_eq!(queue.consume().await?, "A2");
    assert_eq!(queue.resume_held().await?, 1);
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn a_redriven_message_is_no_longer_rejected(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(9).await?;
    queue.put("A1").await?;
    queue.take("A1").await?.nack_with(for_good()).await?;
    dead.redrive(Redrive::all()).await?;
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

cases! {
    it_dead_letters_at_once_under_every_policy,
    with_no_dead_letter_queue_it_holds_the_group_until_that_is_resumed,
    a_missing_dead_letter_queue_holds_the_group,
    in_a_run_it_takes_effect_in_turn,
    it_needs_the_lease_and_ends_it,
    on_a_standard_queue_it_stops_only_its_own_message,
    a_redriven_message_is_no_longer_rejected,
}
