//! Transactions that succeed.

use super::{Stage, keyed};
use crate::harness::*;

async fn one_commit_acks_completes_and_sends(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    let transaction = stage.transaction(t);
    stage.assert_nothing_happened().await?;
    let sent = transaction.commit().await?;
    stage.assert_all_happened().await?;
    assert_eq!(stage.facts.result("k").await?.unwrap(), "done");
    assert_eq!((sent.len(), stage.out.take("X1").await?.id()), (1, sent[0].id()));
    assert!(stage.out.send(keyed("X1")).await?.is_duplicate());
    assert_eq!(stage.jobs.totals().await?.acked, 1);
    assert_eq!(stage.jobs.consume().await?, "A2");
    Ok(())
}

async fn any_part_may_be_left_out(t: &Fixture) -> Outcome {
    for parts in 0..8 {
        let [acks, completes, sends] = [1, 2, 4].map(|bit| parts & bit != 0);
        let (stage, mut transaction) = (Stage::new(t, fifo()).await?, t.transaction());
        if acks {
            transaction = transaction.ack(&stage.jobs, &stage.delivery);
        }
        if completes {
            transaction = transaction.complete(&stage.claim, "");
        }
        if sends {
            transaction = transaction.send(&stage.out, message("X1"));
        }
        assert_eq!(transaction.commit().await?.len(), usize::from(sends));
        let (jobs, out) = (if acks { "A2" } else { "A1 A2" }, if sends { "X1" } else { "" });
        assert_eq!(stage.state().await?, (jobs.into(), out.into(), completes));
        t.broker().delete_queue("jobs").await?;
        t.broker().delete_queue("out").await?;
        t.broker().delete_fact_store("work").await?;
    }
    Ok(())
}

async fn one_event_goes_to_three_queues_or_to_none(t: &Fixture) -> Outcome {
    let broker = t.broker();
    let (billing, audit) =
        (t.queue(fifo()).await?, broker.create_queue("audit", standard()).await?);
    let mail = broker.create_queue("mail", fifo().max_group_bytes(SIZE)).await?;
    let queues = [&billing, &audit, &mail];
    let event = |name| queues.iter().fold(t.transaction(), |all, to| all.send(to, message(name)));
    assert_eq!(event("A1").commit().await?.len(), 3);
    full(event("A2").commit().await);
    for queue in queues {
        assert_eq!(queue.consume().await?, "A1");
    }
    Ok(())
}

async fn sends_keep_their_order_bodies_and_delays(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1").await?;
    let messages = [message(&large("A2")), message("B1").delay(secs(5)), message("A3")];
    messages.into_iter().fold(t.transaction(), |all, one| all.send(&queue, one)).commit().await?;
    assert_eq!(queue.consume().await?, format!("A1 {} A3", large("A2")));
    t.advance(secs(5)).await;
    assert_eq!(queue.consume().await?, "B1");
    Ok(())
}

async fn a_duplicate_is_dropped_and_stops_nothing(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    let earlier = stage.out.send(keyed("X1")).await?;
    let twice = stage.transaction(t).send(&stage.out, keyed("X2")).send(&stage.out, keyed("X2"));
    let sent = twice.send(&stage.jobs, keyed("X2")).commit().await?;
    assert_eq!(Vec::from_iter(sent.iter().map(Sent::is_duplicate)), [true, false, true, false]);
    assert_eq!((sent[0].id(), sent[2].id()), (earlier.id(), sent[1].id()));
    assert_eq!(stage.state().await?, ("A2 X2".into(), "X1 X2".into(), true));
    assert_eq!(stage.out.totals().await?.duplicates, 2);
    Ok(())
}

async fn a_follow_up_to_the_acked_group_goes_to_its_back(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo()).await?;
    queue.put("A1 A2").await?;
    for (head, follow_up) in [("A1", "A3"), ("A2", "A4"), ("A3", "A5")] {
        let delivery = queue.take(head).await?;
        t.transaction().ack(&queue, &delivery).send(&queue, message(follow_up)).commit().await?;
    }
    assert_eq!(queue.consume().await?, "A4 A5");
    Ok(())
}

async fn a_commit_wakes_receivers_on_both_sides_and_senders(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    stage.jobs.reconfigure(fifo().max_group_bytes(2 * SIZE)).await?;
    let next = t.waiting(stage.jobs.receive()).await;
    let downstream = t.waiting(stage.out.receive()).await;
    let producer = t.waiting(stage.jobs.send_wait(message("A3"))).await;
    stage.transaction(t).commit().await?;
    assert_eq!(bodies(&[next.woken().await?, downstream.woken().await?]), "A2 X1");
    assert!(!producer.woken().await?.is_duplicate());
    Ok(())
}

async fn the_ack_of_a_commit_goes_into_the_history(t: &Fixture) -> Outcome {
    let stage = Stage::new(t, fifo()).await?;
    stage.jobs.reconfigure(fifo().keep_history(secs(60))).await?;
    stage.transaction(t).commit().await?;
    assert_eq!(stage.jobs.history().await?, "A1");
    Ok(())
}

async fn a_pipeline_whose_consumers_stall_produces_each_output_once(t: &Fixture) -> Outcome {
    let (jobs, out) = (t.queue(fifo()).await?, t.broker().create_queue("out", fifo()).await?);
    jobs.put("A1 A2 A3").await?;
    for name in ["A1", "A2", "A3"] {
        let stalled = jobs.take(name).await?;
        t.advance(secs(30)).await;
        let current = jobs.take(name).await?;
        let produce = |input| t.transaction().ack(&jobs, input).send(&out, message(name));
        assert_eq!(lost(produce(&stalled).commit().await).0, LeaseEnd::Superseded);
        produce(&current).commit().await?;
        for repeat in [&current, &stalled] {
            assert_eq!(lost(produce(repeat).commit().await).0, LeaseEnd::Removed);
        }
    }
    assert_eq!(out.consume().await?, "A1 A2 A3");
    Ok(())
}

cases! {
    one_commit_acks_completes_and_sends,
    any_part_may_be_left_out,
    one_event_goes_to_three_queues_or_to_none,
    sends_keep_their_order_bodies_and_delays,
    a_duplicate_is_dropped_and_stops_nothing,
    a_follow_up_to_the_acked_group_goes_to_its_back,
    a_commit_wakes_receivers_on_both_sides_and_senders,
    the_ack_of_a_commit_goes_into_the_history,
    a_pipeline_whose_consumers_stall_produces_each_output_once,
}
