//! Which messages a replay gives, and in what order.

use std::time::UNIX_EPOCH;

use super::{assert_bodies, keeping, pass, pass_many};
use crate::harness::*;

async fn a_message_comes_back_with_all_that_it_was_sent_with(t: &Fixture) -> Outcome {
    let (queue, start) = (t.queue(keeping(100)).await?, t.now());
    let sent = queue.send(message(&large("A1")).dedup_id("x").attribute("try", 3)).await?;
    t.advance(secs(7)).await;
    queue.consume().await?;
    let message = queue.replay(ReplayQuery::new()).await?.next().await.unwrap()?;
    assert_eq!((message.id(), message.sequence()), (sent.id(), sent.sequence()));
    assert_eq!((message.sent_at(), message.acked_at()), (start, start + secs(7)));
    assert_eq!((message.group(), message.dedup_id()), ("A", Some("x")));
    assert_eq!(Vec::from_iter(message.attributes()), [("try", &3.into())]);
    assert_eq!(message.attribute("try"), Some(&3.into()));
    assert_eq!(*message.body(), large("A1"));
    Ok(())
}

async fn a_dead_letter_keeps_its_id_and_body_after_its_source_is_gone(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    dead.reconfigure(keeping(100)).await?;
    let sent = queue.send(message(&large("A1"))).await?;
    queue.dead_letter_head("A").await?;
    dead.consume().await?;
    t.broker().delete_queue("jobs").await?;
    let message = dead.replay(ReplayQuery::new()).await?.next().await.unwrap()?;
    assert_eq!((message.id(), message.body()), (sent.id(), &large("A1").into()));
    dead.send(message.into_message()).await?;
    assert!(dead.take(&large("A1")).await?.dead_letter().is_none());
    Ok(())
}

async fn the_order_is_that_of_sending_however_the_acks_fell(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    queue.put("A1 B1 A2 B2 A3").await?;
    for delivery in queue.take_runs().await?.iter().rev() {
        delivery.ack().await?;
        t.advance(secs(1)).await;
    }
    assert_eq!(queue.history().await?, "A1 B1 A2 B2 A3");
    Ok(())
}

async fn a_range_of_ack_times_has_its_start_and_not_its_end(t: &Fixture) -> Outcome {
    let (queue, start) = (t.queue(keeping(100)).await?, t.now());
    queue.put("Z1").await?;
    let slow = queue.take("Z1").await?;
    for name in ["A1", "A2", "A3"] {
        t.advance(secs(1)).await;
        pass(&queue, name).await?;
    }
    slow.ack().await?;
    let (all, at, tick) = (ReplayQuery::new, |n| start + secs(n), Duration::from_micros(1));
    for (query, expected) in [
        (all().since(at(2)), "Z1 A2 A3"),
        (all().since(at(2) + tick), "Z1 A3"),
        (all().until(at(2)), "A1"),
        (all().until(at(2) + tick), "A1 A2"),
        (all().since(at(2)).until(at(3)), "A2"),
        (all().since(at(2)).until(at(2)), ""),
        (all().since(at(4)), ""),
        (all().since(UNIX_EPOCH - secs(1)).until(at(1 << 40)), "Z1 A1 A2 A3"),
        (all().since(at(2)).group("A"), "A2 A3"),
    ] {
        assert_eq!(queue.replayed(query.clone()).await?, expected, "{query:?}");
    }
    Ok(())
}

async fn a_long_history_is_given_whole_or_by_group_or_from_a_place(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    let names = pass_many(&queue, 300).await?;
    let (all, end) = queue.replay(ReplayQuery::new()).await?.rest().await;
    end?;
    assert_bodies(&all, &names);
    let group = Vec::from_iter(names.iter().filter(|name| name.starts_with('C')).cloned());
    for (query, expected) in [
        (ReplayQuery::new().group("C"), &group[..]),
        (ReplayQuery::new().group("unknown"), &[]),
        (ReplayQuery::new().after(all[199].sequence()), &names[200..]),
        (ReplayQuery::new().after(u64::MAX), &[]),
    ] {
        let (found, end) = queue.replay(query).await?.rest().await;
        end?;
        assert_bodies(&found, expected);
    }
    Ok(())
}

async fn a_bad_query_is_refused(t: &Fixture) -> Outcome {
    let queue = t.queue(keeping(100)).await?;
    let backwards = ReplayQuery::new().since(t.now()).until(t.now() - secs(1));
    assert!(invalid(queue.replayed(backwards).await).contains("replay range"));
    for group in ["", &"g".repeat(limits::GROUP_BYTES + 1)] {
        assert!(invalid(queue.replayed(ReplayQuery::new().group(group)).await).contains("group"));
    }
    Ok(())
}

cases! {
    a_message_comes_back_with_all_that_it_was_sent_with,
    a_dead_letter_keeps_its_id_and_body_after_its_source_is_gone,
    the_order_is_that_of_sending_however_the_acks_fell,
    a_range_of_ack_times_has_its_start_and_not_its_end,
    a_long_history_is_given_whole_or_by_group_or_from_a_place,
    a_bad_query_is_refused,
}
