//! Cancelling, superseding, scheduling and expiry: between brokers, and deep in a group.

use futures_lite::future::zip;

use crate::harness::*;

const SECOND: Duration = Duration::from_secs(1);

async fn two_brokers(schema: &Schema) -> Result<(Queue, Queue)> {
    Ok((schema.queue(QueueConfig::fifo()).await?, schema.queue(QueueConfig::fifo()).await?))
}

async fn a_message_is_either_cancelled_or_received() -> Outcome {
    let (here, there) = two_brokers(&Schema::new()).await?;
    for _ in 0..100 {
        let id = here.send(message("A1")).await?.id();
        let query = MessageQuery::id(id).group("A");
        match zip(here.cancel(query), there.try_receive()).await {
            (Ok(true), Ok(None)) => {}
            (Err(Error::InFlight { .. }), Ok(Some(delivery))) => delivery.ack().await?,
            other => panic!("{other:?}"),
        }
    }
    let stats = here.stats().await?;
    assert_eq!((stats.totals.cancelled + stats.totals.acked, stats.backlog), (100, 0));
    Ok(())
}

async fn a_message_is_either_superseded_or_received() -> Outcome {
    let (here, there) = two_brokers(&Schema::new()).await?;
    let send = async {
        for number in 1..=300 {
            here.send(Message::new(number.to_string()).group("A").supersede()).await?;
        }
        Ok::<(), Error>(())
    };
    let receive = async {
        let mut received = Vec::<u32>::new();
        while received.last() != Some(&300) {
            let delivery = there.receive().await?;
            received.push(str::from_utf8(delivery.body()).unwrap().parse().unwrap());
            delivery.ack().await?;
        }
        Ok::<_, Error>(received)
    };
    let (sent, received) = zip(send, receive).await;
    let ((), received, stats) = (sent?, received?, here.stats().await?);
    assert!(received.is_sorted_by(|earlier, later| earlier < later), "{received:?}");
    assert_eq!((received.len() as u64 + stats.totals.superseded, stats.backlog), (300, 0));
    Ok(())
}

async fn brokers_that_fire_one_schedule_join_each_message_once_and_in_order() -> Outcome {
    let (name, url) = (cluster::new_schema(), cluster::shared().url());
    let mut queues = Vec::new();
    for _ in 0..3 {
        let broker = Broker::builder().schema(&name).connect(&url).await?;
        queues.push(broker.create_queue("jobs", QueueConfig::fifo()).await?);
    }
    // Each broker sets a timer for the same moment, and has more to do than one step takes.
    let (due, mut sent) = (std::time::SystemTime::now() + 3 * SECOND, Vec::new());
    for queue in &queues {
        let messages = (0..1500).map(|number| message(["A", "B", "C"][number % 3]).enqueue_at(due));
        let ids = queue.send_batch(messages).await?.all_ok()?.into_iter().map(|one| one.id());
        sent.extend(ids.zip(["A", "B", "C"].into_iter().cycle()));
    }
    eventually(async || queues[0].counts().await.unwrap().visible == 4500).await;
    for group in ["A", "B", "C"] {
        let joined = queues[1].peek(PeekQuery::new().group(group).limit(9000)).await?;
        let expected = sent.iter().filter(|one| one.1 == group).map(|one| one.0);
        assert!(joined.iter().map(|one| one.id()).eq(expected));
    }
    let stats = queues[2].stats().await?;
    assert_eq!((stats.scheduled, stats.visible, stats.totals.sent), (0, 4500, 4500));
    Ok(())
}

async fn a_schedule_outlives_the_broker_that_made_it() -> Outcome {
    let (name, url) = (cluster::new_schema(), cluster::shared().url());
    let connect = || Broker::builder().schema(&name).connect(&url);
    let (dying, survivor) = (connect().await?, connect().await?);
    let later = message("A1").enqueue_at(std::time::SystemTime::now() + SECOND);
    let id = dying.create_queue("jobs", QueueConfig::fifo()).await?.send(later).await?.id();
    dying.close().await?;
    assert_eq!(survivor.queue("jobs").await?.receive().await?.id(), id);
    Ok(())
}

async fn a_search_goes_on_past_its_first_slice_and_waits_for_no_lock() -> Outcome {
    let (schema, locker) = (Schema::new(), client(&cluster::shared().url()).await?);
    let queue = schema.queue(QueueConfig::fifo().dedup_window(Duration::ZERO)).await?;
    let keyed =
        |number: usize| Message::new("").group(number.to_string()).dedup_id(format!("k{number}"));
    let sent = queue.send_batch((0..11_000).map(keyed)).await?.all_ok()?;
    locker.batch_execute(&format!("BEGIN; SELECT FROM {}.groups FOR UPDATE", schema.name)).await?;
    for (number, sent) in sent.iter().enumerate().step_by(1000) {
        for query in [sent.id().into(), MessageQuery::dedup_id(format!("k{number}"))] {
            let found = queue.status(query).await?;
            assert_eq!((found.id, found.group), (Some(sent.id()), Some(number.to_string())));
        }
    }
    assert_eq!(queue.status(MessageQuery::dedup_id("k")).await?.status, Status::Gone);
    Ok(())
}

async fn one_message_deep_in_a_group_costs_few_reads() -> Outcome {
    let (schema, server) = (Schema::new(), Cluster::start("fsync = off\nautovacuum = off"));
    let connect = async || {
        schema.broker_at(&server.url()).await?.create_queue("jobs", QueueConfig::fifo()).await
    };
    let (queue, now) = (connect().await?, schema.clock.now());
    let filler =
        [message("A0").expires_after(100 * SECOND), message("A0").enqueue_at(now + 100 * SECOND)];
    let fill = async || queue.send_batch(filler.iter().cycle().take(5000).cloned()).await;
    fill().await?.all_ok()?;
    let cancelled = queue.send(message("A1")).await?.id();
    queue.send(message("A2").expires_after(SECOND)).await?;
    let scheduled = queue.send(message("A3").enqueue_at(now + 2 * SECOND)).await?.id();
    fill().await?.all_ok()?;
    queue.send(message("A4").supersede()).await?;
    let sum = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname = 'messages'";
    let before = reads_so_far(&server, queue, sum);

    let queue = connect().await?;
    assert!(queue.cancel(MessageQuery::id(cancelled).group("A")).await?);
    queue.send(message("A5").supersede()).await?;
    assert_eq!(queue.status(scheduled).await?.status, Status::Scheduled);
    schema.clock.advance(2 * SECOND);
    assert!(queue.cancel(scheduled).await?);
    let totals = queue.totals().await?;
    assert_eq!((totals.cancelled, totals.superseded, totals.expired), (2, 1, 1));
    let read = reads_so_far(&server, queue, sum) - before;
    assert!((5..100).contains(&read), "{read} entries, in a group of 5,000");
    Ok(())
}

cases! {
    a_message_is_either_cancelled_or_received,
    a_message_is_either_superseded_or_received,
    brokers_that_fire_one_schedule_join_each_message_once_and_in_order,
    a_schedule_outlives_the_broker_that_made_it,
    a_search_goes_on_past_its_first_slice_and_waits_for_no_lock,
    one_message_deep_in_a_group_costs_few_reads,
}
