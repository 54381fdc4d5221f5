//! An operator's tools: pause, resume, revoke, dead-letter and purge.

use crate::harness::*;

async fn a_paused_queue_delivers_nothing_while_sends_and_leases_go_on(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1").await?;
    let (a1, _expires) = (queue.take("A1").await?, queue.take("B1").await?);
    queue.pause().await?;
    queue.put("C1").await?;
    a1.ack().await?;
    t.advance(secs(30)).await;
    assert_eq!(queue.offers().await?, "");
    assert!(queue.stats().await?.paused);
    queue.resume().await?;
    assert_eq!(queue.consume().await?, "C1 B1");
    Ok(())
}

async fn a_group_can_be_paused_before_it_has_messages(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.pause_group("A").await?;
    t.advance(secs(3600)).await;
    let group = queue.group("A").await?.unwrap();
    assert_eq!((group.paused, group.depth, group.head), (true, 0, None));
    queue.put("A1 B1").await?;
    assert_eq!(queue.consume().await?, "B1");
    assert_eq!((queue.resume_group("A").await?, queue.resume_group("A").await?), (true, false));
    assert_eq!(queue.consume().await?, "A1");
    Ok(())
}

async fn a_paused_group_stays_paused_through_acks_purges_and_other_resumes(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    let in_flight = queue.take("A1").await?;
    queue.pause_group("A").await?;
    in_flight.ack().await?;
    queue.purge().await?;
    queue.resume().await?;
    queue.resume_held().await?;
    queue.put("A3").await?;
    assert_eq!(queue.offers().await?, "");
    Ok(())
}

async fn all_held_groups_can_be_resumed_at_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    queue.put("A1 B1").await?;
    queue.fail("A1 B1").await?;
    queue.pause_group("B").await?;
    assert_eq!((queue.resume_held().await?, queue.resume_held().await?), (2, 0));
    assert_eq!(queue.consume().await?, "A1");
    assert_eq!(queue.blocked("B").await?, Some(Blocked::Paused));
    Ok(())
}

async fn revoking_ends_a_groups_leases_at_no_cost(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1).visibility_timeout(None)).await?;
    queue.put("A1 A2 B1").await?;
    let stuck = queue.take_runs().await?;
    assert_eq!((queue.revoke_lease("A").await?, queue.revoke_lease("A").await?), (2, 0));
    assert_eq!(lost(stuck[0].ack().await), (LeaseEnd::Released, secs(0), Some(1)));
    assert_eq!(queue.consume().await?, "A1 A2");
    Ok(())
}

async fn dead_lettering_a_head_ends_its_hold(t: &Fixture) -> Outcome {
    let dead = t.broker().create_queue("dead", fifo()).await?;
    let queue = t.queue(fifo().hold_after(1).dead_letter_queue("dead")).await?;
    let sent = queue.send(message("A1")).await?;
    queue.put("A2").await?;
    queue.fail("A1").await?;
    assert_eq!(queue.dead_letter_head("A").await?, sent.id());
    assert_eq!([queue.consume().await?, dead.consume().await?], ["A2", "A1"]);
    Ok(())
}

async fn a_head_in_flight_can_be_dead_lettered(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(5).await?;
    queue.put("A1 A2").await?;
    let in_flight = queue.take("A1").await?;
    queue.dead_letter_head("A").await?;
    assert_eq!(lost(in_flight.ack().await).0, LeaseEnd::Removed);
    assert_eq!([queue.consume().await?, dead.consume().await?], ["A2", "A1"]);
    Ok(())
}

async fn a_head_that_cannot_be_dead_lettered_stays(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(5).await?;
    queue.put("A1").await?;
    assert_matches!(queue.dead_letter_head("B").await, Err(Error::GroupNotFound { .. }));
    assert!(invalid(dead.dead_letter_head("A").await).contains("dead_letter_queue: not set"));
    t.broker().delete_queue("dead").await?;
    assert_matches!(
        queue.dead_letter_head("A").await,
        Err(Error::DeadLetterRefused { reason: HoldReason::DeadLetterQueueGone, .. })
    );
    assert_eq!(queue.contents().await?, "A1");
    Ok(())
}

async fn a_repair_that_names_its_head_never_hits_the_next_one(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(5).await?;
    let (a1, a2) = (queue.send(message("A1")).await?.id(), queue.send(message("A2")).await?.id());
    queue.put("A3").await?;
    assert!(!queue.purge_head_if("A", a2).await?);
    assert!(queue.dead_letter_head_if("A", a1).await?);
    assert!(!queue.dead_letter_head_if("A", a1).await?);
    assert!(queue.purge_head_if("A", a2).await?);
    assert!(!queue.purge_head_if("A", a2).await?);
    assert!(!queue.purge_head_if("Z", a2).await?);
    assert_eq!([queue.consume().await?, dead.consume().await?], ["A3", "A1"]);
    Ok(())
}

/// It passes through text, as it does on its way to an operator and back.
async fn version_of_head(queue: &Queue, group: &str) -> Result<HeadVersion> {
    queue.group(group).await?.unwrap().head.unwrap().version.to_string().parse()
}

async fn assert_no_repair_acts_on(queue: &Queue, stale: HeadVersion) -> Outcome {
    assert_eq!(queue.revoke_lease_if("A", stale).await?, 0);
    assert!(!queue.resume_group_if("A", stale).await?);
    assert!(!queue.dead_letter_head_if("A", stale).await?);
    assert!(!queue.purge_head_if("A", stale).await?);
    Ok(())
}

async fn a_late_repair_spares_the_lease_of_the_next_message(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(5).await?;
    queue.put("A1 A2").await?;
    let slow = queue.take("A1").await?;
    let seen = version_of_head(&queue, "A").await?;
    slow.ack().await?;
    let healthy = queue.take("A2").await?;
    queue.pause_group("A").await?;
    assert_no_repair_acts_on(&queue, seen).await?;
    assert_eq!(queue.counts().await?, (0, 1, 0));
    healthy.ack().await?;
    assert_no_repair_acts_on(&queue, seen).await?;
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Paused));
    Ok(())
}

async fn a_late_repair_spares_a_redelivery_of_the_same_message(t: &Fixture) -> Outcome {
    let (queue, _dead) = t.with_dead_letters(5).await?;
    queue.put("A1").await?;
    let _hung = queue.take("A1").await?;
    let seen = version_of_head(&queue, "A").await?;
    t.advance(secs(30)).await;
    let healthy = queue.take("A1").await?;
    assert_no_repair_acts_on(&queue, seen).await?;
    healthy.ack().await?;
    assert_eq!(queue.totals().await?.acked, 1);
    Ok(())
}

async fn a_late_resume_spares_a_later_hold(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    queue.put("A1").await?;
    queue.fail("A1").await?;
    let first_hold = version_of_head(&queue, "A").await?;
    assert!(queue.resume_group_if("A", first_hold).await?);
    queue.fail("A1").await?;
    assert!(!queue.resume_group_if("A", first_hold).await?);
    assert_eq!(queue.blocked("A").await?, Some(Blocked::Held(HoldReason::Poison)));
    Ok(())
}

async fn a_repair_acts_on_the_head_and_lease_that_were_seen(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(5).await?;
    queue.put("A1 A2 A3").await?;
    let run = queue.take_runs().await?;
    let seen = version_of_head(&queue, "A").await?;
    run[0].extend(secs(60)).await?;
    assert_eq!(queue.revoke_lease_if("A", seen).await?, 3);
    assert!(queue.dead_letter_head_if("A", seen).await?);
    assert!(queue.purge_head_if("A", version_of_head(&queue, "A").await?).await?);
    assert_eq!([queue.consume().await?, dead.consume().await?], ["A3", "A1"]);
    for damaged in [format!("{seen}.1"), format!("{}.1", run[0].id()), "1.1.1".to_owned()] {
        assert!(invalid(damaged.parse::<HeadVersion>()).contains("head version"));
    }
    Ok(())
}

async fn purging_a_group_ends_its_hold_and_spares_the_others(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    queue.put("A1 A2 B1").await?;
    queue.fail("A1").await?;
    assert_eq!((queue.purge_group("A").await?, queue.purge_group("Z").await?), (2, 0));
    queue.put("A3").await?;
    assert_eq!(queue.consume().await?, "B1 A3");
    Ok(())
}

async fn a_purge_removes_visible_in_flight_and_delayed_messages(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2 A3").await?;
    let run = queue.take_runs().await?;
    run[1].ack().await?;
    queue.put("B1").await?;
    queue.send(message("C1").delay(secs(5))).await?;
    assert_eq!(queue.purge().await?, 4);
    queue.put("A4").await?;
    assert_eq!(lost(run[0].nack().await).0, LeaseEnd::Removed);
    t.advance(secs(30)).await;
    assert_eq!(queue.consume().await?, "A4");
    Ok(())
}

async fn a_purge_keeps_the_keys_unless_told_to_forget_them(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().content_dedup(true)).await?;
    queue.put("A1").await?;
    queue.purge().await?;
    assert!(queue.send(message("A1")).await?.is_duplicate());
    queue.purge_and_forget().await?;
    assert!(!queue.send(message("A1")).await?.is_duplicate());
    Ok(())
}

async fn purges_that_race_with_sends_and_acks_count_each_message_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let removed = in_parallel(4, &queue, async |queue, thread| {
        let mut removed = 0;
        for _ in 0..2000 {
            queue.put("A1 B1").await?;
            if thread == 0 {
                removed += queue.purge().await?;
            } else {
                let results = queue.ack_batch(queue.take_runs().await?).await?;
                removed += results.iter().flatten().count() as u64;
            }
        }
        Ok(removed)
    })
    .await?;
    assert_eq!(removed.iter().sum::<u64>() + queue.purge().await?, 16_000);
    Ok(())
}

async fn purging_the_head_of_a_held_group_lets_the_rest_go_on(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1)).await?;
    queue.put("A1 A2 A3").await?;
    let head = queue.take("A1").await?;
    head.nack().await?;
    assert_eq!(queue.purge_head("A").await?, head.id());
    assert_eq!(queue.consume().await?, "A2 A3");
    assert_eq!(queue.totals().await?.purged, 1);
    assert!(matches!(queue.purge_head("A").await, Err(Error::GroupNotFound { .. })));
    Ok(())
}

cases! {
    a_paused_queue_delivers_nothing_while_sends_and_leases_go_on,
    a_group_can_be_paused_before_it_has_messages,
    a_paused_group_stays_paused_through_acks_purges_and_other_resumes,
    all_held_groups_can_be_resumed_at_once,
    revoking_ends_a_groups_leases_at_no_cost,
    dead_lettering_a_head_ends_its_hold,
    #[not_reopened = "only a receipt outlives its broker, and its ack passes for a repeat"]
    a_head_in_flight_can_be_dead_lettered,
    a_head_that_cannot_be_dead_lettered_stays,
    a_repair_that_names_its_head_never_hits_the_next_one,
    a_late_repair_spares_the_lease_of_the_next_message,
    a_late_repair_spares_a_redelivery_of_the_same_message,
    a_late_resume_spares_a_later_hold,
    a_repair_acts_on_the_head_and_lease_that_were_seen,
    purging_a_group_ends_its_hold_and_spares_the_others,
    a_purge_removes_visible_in_flight_and_delayed_messages,
    a_purge_keeps_the_keys_unless_told_to_forget_them,
    purges_that_race_with_sends_and_acks_count_each_message_once,
    purging_the_head_of_a_held_group_lets_the_rest_go_on,
}
