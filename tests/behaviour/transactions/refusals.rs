//! A transaction that fails does none of what it holds.

use super::{Stage, keyed};
use crate::harness::*;

async fn the_lease_must_last_to_the_millisecond(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    t.advance(secs(30)).await;
    let late = stage.transaction(t).commit().await;
    assert_eq!(lost(late), (LeaseEnd::Expired, Duration::ZERO, Some(1)));
    stage.assert_nothing_happened().await?;

    let stage = Stage { delivery: stage.jobs.take("A1").await?, ..stage };
    t.advance(millis(29_999)).await;
    stage.transaction(t).commit().await?;
    stage.assert_all_happened().await
}

async fn a_lease_that_was_given_up_or_passed_on_commits_nothing(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    stage.delivery.nack().await?;
    assert_eq!(lost(stage.transaction(t).commit().await).0, LeaseEnd::Released);
    let next = stage.jobs.take("A1").await?;
    assert_eq!(lost(stage.transaction(t).commit().await).0, LeaseEnd::Superseded);
    stage.assert_nothing_happened().await?;
    next.ack().await?;
    Ok(())
}

async fn a_message_that_has_been_acked_commits_nothing(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    stage.delivery.ack().await?;
    assert_eq!(lost(stage.transaction(t).commit().await).0, LeaseEnd::Removed);
    assert_eq!(stage.state().await?, ("A2".into(), "".into(), false));
    Ok(())
}

async fn a_standard_queue_needs_a_live_lease_too(t: &Fixture) -> Outcome {
    let (jobs, out) = (t.queue(standard()).await?, t.broker().create_queue("out", fifo()).await?);
    let produce = |input| t.transaction().ack(&jobs, input).send(&out, message("X1"));
    jobs.put("A1").await?;
    let stalled = jobs.take("A1").await?;
    t.advance(secs(30)).await;
    assert_eq!(lost(produce(&stalled).commit().await).0, LeaseEnd::Expired);
    let current = jobs.take("A1").await?;
    assert_eq!(lost(produce(&stalled).commit().await).0, LeaseEnd::Superseded);
    produce(&current).commit().await?;
    assert_eq!(lost(produce(&current).commit().await).0, LeaseEnd::Removed);
    assert_eq!((&*jobs.contents().await?, &*out.contents().await?), ("", "X1"));
    Ok(())
}

async fn a_lost_claim_commits_nothing_and_leaves_the_lease(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    stage.claim.extend(secs(1)).await?;
    t.advance(secs(1)).await;
    let claim = stage.facts.take("k").await?;
    assert!(!claim_lost(stage.transaction(t).commit().await));
    stage.assert_nothing_happened().await?;
    let stage = Stage { claim, ..stage };
    stage.transaction(t).commit().await?;
    stage.assert_all_happened().await
}

async fn a_repeat_with_no_ack_is_stopped_by_its_fact(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    let once = t.transaction().complete(&stage.claim, "").send(&stage.out, message("X1"));
    once.commit().await?;
    assert!(claim_lost(once.commit().await));
    assert_eq!(stage.out.contents().await?, "X1");
    Ok(())
}

async fn its_own_sends_count_against_each_limit_and_it_can_be_tried_again(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    let (small, out) = (fifo().max_body_bytes(10), &stage.out);
    let three = stage.transaction(t).send(out, keyed("X2")).send(out, keyed("Y1"));
    // A message with its ID.
    let size = SIZE + 2;
    for (config, limit) in [
        (small.clone().max_group_bytes(2 * size - 1), Limit::GroupBacklog("X".into())),
        (small.clone().max_backlog_bytes(3 * size - 1).max_group_bytes(2 * size), Limit::Backlog),
        (small.clone().max_window_bytes(2 * 40), Limit::Window),
    ] {
        out.reconfigure(config).await?;
        assert_eq!(full(three.commit().await).0, limit);
        stage.assert_nothing_happened().await?;
    }
    let exact = small.max_backlog_bytes(3 * size).max_group_bytes(2 * size);
    out.reconfigure(exact.max_window_bytes(3 * 40)).await?;
    three.commit().await?;
    assert_eq!(stage.state().await?, ("A2".into(), "X1 X2 Y1".into(), true));
    Ok(())
}

async fn a_key_that_has_just_expired_takes_no_room(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo().max_window_bytes(40).dedup_window(secs(10))).await?;
    stage.out.send(keyed("W1")).await?;
    stage.out.consume().await?;
    t.advance(millis(9_999)).await;
    assert_eq!(full(stage.transaction(t).commit().await).0, Limit::Window);
    t.advance(millis(1)).await;
    stage.transaction(t).commit().await?;
    stage.assert_all_happened().await
}

async fn a_closed_or_deleted_queue_stops_it(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    let last = t.broker().create_queue("last", fifo()).await?;
    let transaction = stage.transaction(t).send(&last, message("Z1"));
    last.close().await?;
    assert_eq!(transaction.commit().await.unwrap_err(), last.put("Z1").await.unwrap_err());
    t.broker().delete_queue("last").await?;
    assert_matches!(transaction.commit().await, Err(Error::QueueDeleted));
    stage.assert_nothing_happened().await
}

async fn the_deletion_of_its_source_or_its_fact_store_stops_it(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    t.broker().delete_fact_store("work").await?;
    assert_matches!(stage.transaction(t).commit().await, Err(Error::FactStoreDeleted));
    assert_eq!(stage.jobs.contents().await?, "A1 A2");
    t.broker().delete_queue("jobs").await?;
    let no_fact = t.transaction().ack(&stage.jobs, &stage.delivery).send(&stage.out, keyed("X1"));
    assert_matches!(no_fact.commit().await, Err(Error::QueueDeleted));
    assert_eq!(stage.out.contents().await?, "");
    Ok(())
}

async fn a_closed_broker_commits_nothing(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    t.broker().close().await?;
    assert_matches!(stage.transaction(t).commit().await, Err(Error::BrokerClosed));
    assert_matches!(t.transaction().commit().await, Err(Error::BrokerClosed));
    Ok(())
}

async fn one_bad_part_stops_it(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo().max_body_bytes(10)).await?;
    let Stage { jobs, out, delivery, claim, .. } = &stage;
    let (whole, sends) = (|| stage.transaction(t), || t.transaction().send(out, keyed("X1")));
    let too_many = (0..limits::TRANSACTION_SENDS).fold(whole(), |it, _| it.send(out, keyed("X2")));
    for (transaction, says) in [
        (whole().send(out, Message::new("no group")), "group"),
        (whole().send(out, message("X too large a body")), "body"),
        (whole().ack(jobs, delivery), "number of acks"),
        (whole().complete(claim, ""), "number of facts"),
        (too_many, "number of sends"),
        (sends().ack(out, delivery), "another queue"),
        (sends().complete(claim, vec![0; limits::FACT_RESULT_BYTES + 1]), "fact result"),
    ] {
        let error = transaction.commit().await.unwrap_err().to_string();
        assert!(error.contains(says), "{error}");
        stage.assert_nothing_happened().await?;
    }
    whole().commit().await?;
    stage.assert_all_happened().await
}

cases! {
    the_lease_must_last_to_the_millisecond,
    a_lease_that_was_given_up_or_passed_on_commits_nothing,
    a_message_that_has_been_acked_commits_nothing,
    a_standard_queue_needs_a_live_lease_too,
    a_lost_claim_commits_nothing_and_leaves_the_lease,
    a_repeat_with_no_ack_is_stopped_by_its_fact,
    its_own_sends_count_against_each_limit_and_it_can_be_tried_again,
    a_key_that_has_just_expired_takes_no_room,
    #[not_reopened = "the handle of a deleted queue stays with the old broker"]
    a_closed_or_deleted_queue_stops_it,
    #[not_reopened = "the handle of a deleted queue stays with the old broker"]
    the_deletion_of_its_source_or_its_fact_store_stops_it,
    a_closed_broker_commits_nothing,
    one_bad_part_stops_it,
}
