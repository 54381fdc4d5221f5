//! Moving dead letters back.

use crate::harness::*;

/// `jobs`, which is empty, and `dead`, which holds `names` as its dead letters.
async fn with_failed(t: &Fixture, names: &str) -> Outcome<(Queue, Queue)> {
    let (queue, dead) = t.with_dead_letters(1).await?;
    for name in names.split(' ') {
        queue.put(name).await?;
        queue.fail(name).await?;
    }
    Ok((queue, dead))
}

async fn each_group_keeps_its_order_and_joins_the_end(t: &Fixture) -> Outcome {
    let (queue, dead) = with_failed(t, "A1 B1 A2 B2").await?;
    queue.put("A3").await?;
    assert_eq!(dead.redrive(Redrive::all()).await?, 4);
    assert_eq!(queue.offers().await?, "A3 A1 A2 B1 B2");
    assert_eq!((dead.totals().await?.redriven, dead.redrive(Redrive::all()).await?), (4, 0));
    Ok(())
}

async fn a_redriven_message_is_new_and_never_a_duplicate(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    let mut id = queue.send(message("A1").dedup_id("x").attribute("size", 7)).await?.id();
    queue.fail("A1").await?;
    for _ in 0..2 {
        t.advance(secs(10)).await;
        assert_eq!(dead.redrive(Redrive::all()).await?, 1);
        let again = queue.take("A1").await?;
        assert_ne!(std::mem::replace(&mut id, again.id()), again.id());
        assert_eq!(
            (again.receive_count(), again.sent_at(), again.dead_letter()),
            (1, t.now(), None)
        );
        assert_eq!(again.attribute("size"), Some(&7.into()));
        again.nack().await?;
        assert_eq!(dead.contents().await?, "A1");
    }
    Ok(())
}

async fn one_group_or_a_few_messages_can_be_chosen(t: &Fixture) -> Outcome {
    let (queue, dead) = with_failed(t, "A1 A2 A3 B1 B2").await?;
    assert_eq!(dead.redrive(Redrive::all().group("B")).await?, 2);
    assert_eq!(dead.redrive(Redrive::all().group("Z")).await?, 0);
    assert_eq!(dead.redrive(Redrive::all().limit(2)).await?, 2);
    assert_eq!(queue.contents().await?, "B1 B2 A1 A2");
    assert_eq!(dead.contents().await?, "A3");
    Ok(())
}

async fn each_message_returns_to_its_own_source(t: &Fixture) -> Outcome {
    let (queue, dead) = with_failed(t, "A1").await?;
    let other = t.broker().create_queue("other", fifo().dead_letter_after(1, "dead")).await?;
    other.put("A2").await?;
    other.fail("A2").await?;
    dead.redrive(Redrive::all()).await?;
    assert_eq!([queue.contents().await?, other.contents().await?], ["A1", "A2"]);
    Ok(())
}

async fn the_target_can_be_any_queue_of_the_same_kind(t: &Fixture) -> Outcome {
    let (_queue, dead) = with_failed(t, "A1").await?;
    let other = t.broker().create_queue("other", fifo()).await?;
    t.broker().create_queue("unordered", standard()).await?;
    assert_matches!(
        dead.redrive(Redrive::all().to("missing")).await,
        Err(Error::QueueNotFound { .. })
    );
    let error = dead.redrive(Redrive::all().to("unordered")).await.unwrap_err().to_string();
    assert!(error.contains("queues of one kind"), "{error}");
    assert_eq!(dead.redrive(Redrive::all().to("other")).await?, 1);
    assert_eq!(other.contents().await?, "A1");
    Ok(())
}

async fn a_redrive_into_the_same_queue_ends(t: &Fixture) -> Outcome {
    let (_queue, dead) = with_failed(t, "A1 A2").await?;
    assert_eq!(dead.redrive(Redrive::all().to("dead")).await?, 2);
    assert_eq!(dead.contents().await?, "A1 A2");
    Ok(())
}

async fn what_does_not_fit_stays_in_order_for_the_next_redrive(t: &Fixture) -> Outcome {
    let (queue, dead) = with_failed(t, "A1 A2 A3 B1").await?;
    queue.reconfigure(queue.config().await?.max_group_bytes(2 * SIZE)).await?;
    assert_matches!(
        dead.redrive(Redrive::all()).await,
        Err(Error::RedriveIncomplete { moved: 3, remaining: 1, cause, .. })
            if matches!(*cause, Error::Full { .. })
    );
    assert_eq!(queue.consume().await?, "A1 B1 A2");
    assert_eq!(dead.redrive(Redrive::all()).await?, 1);
    assert_eq!(queue.consume().await?, "A3");
    Ok(())
}

async fn a_dead_letter_in_flight_keeps_its_group_back(t: &Fixture) -> Outcome {
    let (queue, dead) = with_failed(t, "A1 A2 B1").await?;
    let _in_flight = dead.take("A1").await?;
    assert_matches!(
        dead.redrive(Redrive::all()).await,
        Err(Error::RedriveIncomplete { moved: 1, remaining: 2, cause, .. })
            if matches!(*cause, Error::InFlight { .. })
    );
    assert_eq!(queue.contents().await?, "B1");
    Ok(())
}

async fn a_message_with_no_source_to_return_to_stays(t: &Fixture) -> Outcome {
    let (_queue, dead) = with_failed(t, "A1").await?;
    dead.put("B1").await?;
    t.broker().delete_queue("jobs").await?;
    let result = dead.redrive(Redrive::all()).await;
    assert_matches!(result, Err(Error::RedriveIncomplete { moved: 0, remaining: 2, .. }));
    assert_eq!(dead.contents().await?, "A1 B1");
    Ok(())
}

async fn a_deep_group_moves_whole_and_in_order(t: &Fixture) -> Outcome {
    let (queue, dead) = t.with_dead_letters(1).await?;
    let names = Vec::from_iter((0..3000).map(|n| format!("A{n}"))).join(" ");
    dead.put(&names).await?;
    assert_eq!(dead.redrive(Redrive::all().to("jobs")).await?, 3000);
    assert_eq!(queue.consume().await?, names);
    Ok(())
}

cases! {
    each_group_keeps_its_order_and_joins_the_end,
    a_redriven_message_is_new_and_never_a_duplicate,
    one_group_or_a_few_messages_can_be_chosen,
    each_message_returns_to_its_own_source,
    the_target_can_be_any_queue_of_the_same_kind,
    a_redrive_into_the_same_queue_ends,
    what_does_not_fit_stays_in_order_for_the_next_redrive,
    a_dead_letter_in_flight_keeps_its_group_back,
    a_message_with_no_source_to_return_to_stays,
    a_deep_group_moves_whole_and_in_order,
}
