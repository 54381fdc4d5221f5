//! Counts, totals, groups and peeking, none of which changes anything.

use crate::harness::*;

/// One group in each state: Held, in Flight, Backing off, Delayed, Paused and Ready.
async fn one_of_each(t: &Fixture) -> Outcome<Queue> {
    let queue = t.queue(fifo().hold_after(2)).await?;
    queue.put("H1").await?;
    queue.fail("H1 H1").await?;
    queue.put("F1 F2 B1").await?;
    drop(queue.take("F1").await?);
    queue.take("B1").await?.nack_after(secs(20)).await?;
    queue.send(message("D1").delay(secs(20)).dedup_id("x")).await?;
    queue.pause_group("P").await?;
    queue.put("P1 R1").await?;
    Ok(queue)
}

fn sorted_names(groups: &[GroupInfo]) -> Vec<&str> {
    let mut names = Vec::from_iter(groups.iter().map(|group| group.name.as_str()));
    names.sort_unstable();
    names
}

async fn counts_cover_every_state(t: &Fixture) -> Outcome {
    let queue = one_of_each(t).await?;
    t.advance(secs(7)).await;
    let stats = queue.stats().await?;
    assert_eq!((stats.visible, stats.in_flight, stats.delayed), (4, 1, 2));
    assert_eq!((stats.groups, stats.in_flight_groups), (6, 1));
    assert_eq!((stats.held_groups, stats.paused_groups), (1, 1));
    assert_eq!((stats.oldest_age, stats.window_keys), (Some(secs(7)), 1));
    assert_eq!(stats.backlog, 7 * SIZE + 1);
    Ok(())
}

async fn counters_follow_every_way_in_which_a_lease_or_a_delay_ends(t: &Fixture) -> Outcome {
    let queue = one_of_each(t).await?;
    assert_eq!(queue.counts().await?, (4, 1, 2));
    queue.revoke_lease("F").await?;
    queue.purge_head("B").await?;
    assert_eq!(queue.counts().await?, (5, 0, 1));
    queue.take("R1").await?.nack_after(secs(5)).await?;
    drop(queue.take("F1").await?);
    assert_eq!(queue.counts().await?, (3, 1, 2));
    t.advance(secs(5)).await;
    // This holds the group, and a held message does not count as delayed.
    queue.take("R1").await?.nack_after(secs(500)).await?;
    assert_eq!(queue.counts().await?, (4, 1, 1));
    queue.update_config(|config| config.delay(secs(60))).await?;
    assert_eq!(queue.counts().await?, (2, 1, 3));
    queue.purge().await?;
    assert_eq!(queue.counts().await?, (0, 0, 0));
    Ok(())
}

async fn a_new_queue_counts_nothing(t: &Fixture) -> Outcome {
    assert_eq!(t.queue(fifo()).await?.stats().await?, Stats::default());
    Ok(())
}

async fn totals_follow_a_message_through_its_life(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().content_dedup(true)).await?;
    queue.put("A1 A1 A1 A2").await?;
    queue.fail("A1").await?;
    let stalled = queue.take("A1").await?;
    t.advance(secs(30)).await;
    lost(stalled.ack().await);
    assert_eq!(queue.consume().await?, "A1 A2");
    let totals = queue.totals().await?;
    assert_eq!((totals.sent, totals.duplicates, totals.acked), (2, 2, 2));
    assert_eq!((totals.received, totals.redelivered, totals.empty_receives), (4, 2, 1));
    assert_eq!((totals.leases_expired, totals.late_acks), (1, 1));
    assert_eq!(queue.stats().await?.totals, totals);
    Ok(())
}

async fn each_group_says_why_it_is_blocked(t: &Fixture) -> Outcome {
    let queue = one_of_each(t).await?;
    assert_eq!(queue.blocked("H").await?, Some(Blocked::Held(HoldReason::Poison)));
    assert_eq!(queue.blocked("F").await?, Some(Blocked::InFlight));
    assert_eq!(queue.blocked("B").await?, Some(Blocked::BackingOff));
    assert_eq!(queue.blocked("D").await?, Some(Blocked::Delayed));
    assert_eq!(queue.blocked("P").await?, Some(Blocked::Paused));
    assert_eq!(queue.blocked("R").await?, None);
    let page = queue.groups(GroupQuery::new().blocked_only()).await?;
    assert_eq!(sorted_names(&page.groups), ["B", "D", "F", "H", "P"]);
    queue.pause().await?;
    assert_eq!(queue.blocked("R").await?, Some(Blocked::QueuePaused));
    Ok(())
}

async fn one_group_shows_its_lease_attempts_last_error_and_blocked_until(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let sent = queue.send(message("A1")).await?;
    queue.put("A2").await?;
    t.advance(secs(10)).await;
    let delivery = queue.take("A1").await?;
    t.advance(secs(4)).await;
    let group = queue.group("A").await?.unwrap();
    let head = group.head.unwrap();
    assert_eq!((group.depth, group.in_flight, head.id, head.age), (2, 1, sent.id(), secs(14)));
    assert_eq!((head.lease_age, head.blocked_until), (Some(secs(4)), Some(t.now() + secs(26))));

    delivery.nack_with(Nack::new().after(secs(60)).reason("timed out")).await?;
    let head = queue.group("A").await?.unwrap().head.unwrap();
    assert_eq!((head.receive_count, head.attempts), (1, 1));
    assert_eq!(head.last_error.as_deref(), Some("timed out"));
    assert_eq!((head.lease_age, head.blocked_until), (None, Some(t.now() + secs(60))));
    Ok(())
}

async fn an_emptied_group_is_gone_at_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    queue.consume().await?;
    assert_eq!((queue.group("A").await?, queue.group("never").await?), (None, None));
    assert_eq!(queue.groups(GroupQuery::new()).await?.groups, []);
    assert_eq!(queue.stats().await?.oldest_age, None);
    Ok(())
}

async fn paging_shows_each_lasting_group_once_while_others_come_and_go(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    let lasting = Vec::from_iter((100..350).map(|n| n.to_string()));
    queue.send_batch(lasting.iter().map(|name| Message::new("").group(name))).await?.all_ok()?;
    let (mut seen, mut cursor) = (Vec::new(), None);
    for turn in 0.. {
        let page = queue.groups(GroupQuery::new().limit(7).after(cursor)).await?;
        seen.extend(page.groups.iter().filter(|group| !group.name.starts_with("new")).cloned());
        let Some(next) = page.next else { break };
        assert_eq!(page.groups.len(), 7);
        cursor = Some(next.to_string().parse()?);
        queue.send(Message::new("").group(format!("new {}", turn + 1))).await?;
        queue.purge_group(format!("new {turn}")).await?;
    }
    assert_eq!(sorted_names(&seen), lasting);
    Ok(())
}

async fn a_page_that_holds_the_last_group_has_no_next(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 C1").await?;
    assert_eq!(queue.groups(GroupQuery::new().limit(3)).await?.next, None);
    assert_matches!(queue.groups(GroupQuery::new().limit(2)).await?.next, Some(_));
    Ok(())
}

async fn peeking_shows_messages_in_send_order_with_their_states(t: &Fixture) -> Outcome {
    use MessageState::{Delayed, Held, InFlight, Visible};
    let peeked = one_of_each(t).await?.peek(PeekQuery::new()).await?;
    assert_eq!(bodies(&peeked), "H1 F1 F2 B1 D1 P1 R1");
    let expected =
        [Held(HoldReason::Poison), InFlight, Visible, Delayed, Delayed, Visible, Visible];
    assert_eq!(Vec::from_iter(peeked.iter().map(Peeked::state)), expected);
    assert_eq!((peeked[0].receive_count(), peeked[6].receive_count()), (2, 0));
    assert_eq!(peeked[6].first_received_at(), None);
    Ok(())
}

async fn peeking_goes_by_pages_and_by_group(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 B1 C1 A2 B2").await?;
    let first = queue.peek(PeekQuery::new().limit(2)).await?;
    assert_eq!(bodies(&first), "A1 B1");
    let second = PeekQuery::new().limit(2).after(first[1].sequence());
    assert_eq!(bodies(&queue.peek(second).await?), "C1 A2");
    assert_eq!(bodies(&queue.peek(PeekQuery::new().group("B")).await?), "B1 B2");
    assert_eq!(bodies(&queue.peek(PeekQuery::new().after(u64::MAX)).await?), "");
    Ok(())
}

async fn inspection_changes_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("C1 A1 B1").await?;
    let before = queue.stats().await?;
    queue.peek(PeekQuery::new()).await?;
    queue.groups(GroupQuery::new()).await?;
    queue.group("C").await?;
    assert_eq!(queue.stats().await?, before);
    assert_eq!(queue.take("C1").await?.receive_count(), 1);
    assert_eq!(queue.consume().await?, "A1 B1");
    Ok(())
}

cases! {
    counters_follow_every_way_in_which_a_lease_or_a_delay_ends,
    counts_cover_every_state,
    a_new_queue_counts_nothing,
    totals_follow_a_message_through_its_life,
    each_group_says_why_it_is_blocked,
    one_group_shows_its_lease_attempts_last_error_and_blocked_until,
    an_emptied_group_is_gone_at_once,
    paging_shows_each_lasting_group_once_while_others_come_and_go,
    a_page_that_holds_the_last_group_has_no_next,
    peeking_shows_messages_in_send_order_with_their_states,
    peeking_goes_by_pages_and_by_group,
    inspection_changes_nothing,
}
