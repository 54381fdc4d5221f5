//! How many round trips a call makes, and how many transactions an idle process does.

use crate::harness::*;

async fn a_send_a_receive_and_an_ack_each_take_two_round_trips() -> Outcome {
    let pooler = Pooler::start(cluster::shared(), "");
    let kept = QueueConfig::fifo().keep_history(Duration::from_secs(60));
    for port in [cluster::shared().port, pooler.port] {
        for config in [QueueConfig::fifo(), QueueConfig::standard(), kept.clone()] {
            let (schema, proxy) = (Schema::new(), Proxy::to(port));
            let builder = Broker::builder().schema(&schema.name).clock(&schema.clock);
            let broker = builder.connections(1).connect(proxy.url()).await?;
            let queue = broker.create_queue("jobs", config).await?;
            let mut trips = Vec::new();
            // The first round prepares the statements.
            for round in 0..2 {
                let message = |name| match queue.kind() {
                    QueueKind::Fifo => message(name).dedup_id(format!("{round} {name}")),
                    _ => message(name),
                };
                let mut count = || trips.push(proxy.take_round_trips());
                queue.send(message("A1")).await?;
                count();
                queue.send_batch(["A2", "A3", "B1", "B2"].map(message)).await?.all_ok()?;
                count();
                let first = queue.receive().await?;
                count();
                first.ack().await?;
                count();
                let rest =
                    queue.receive_batch_with(10, ReceiveOptions::new().leading_run()).await?;
                count();
                assert_eq!(queue.ack_batch(rest).await?.all_ok()?.len(), 4);
                count();
            }
            assert_eq!(trips[6..], [2; 6], "{:?}", queue.config().await?);
        }
    }
    Ok(())
}

async fn a_process_with_300_idle_queues_makes_at_most_five_transactions_a_second() -> Outcome {
    let server = Cluster::start("fsync = off\nlog_statement = all");
    let pooler = Pooler::start(&server, "");
    for url in [server.url(), pooler.url()] {
        let broker = Broker::connect(url).await?;
        let mut receivers = tokio::task::JoinSet::new();
        for name in 0..300 {
            let queue = broker.create_queue(name.to_string(), QueueConfig::fifo()).await?;
            receivers.spawn(async move { queue.receive().await });
        }
        let count =
            |word| std::fs::read_to_string(server.file("log")).unwrap().matches(word).count();
        let in_two_seconds = async |word| {
            let (before, began) = (count(word), std::time::Instant::now());
            tokio::time::sleep(Duration::from_secs(2)).await;
            (count(word) - before) as f64 / began.elapsed().as_secs_f64()
        };
        // Each receiver looks once or twice for itself first.
        eventually(async || in_two_seconds(".open(").await == 0.0).await;
        let each_second = in_two_seconds("statement: BEGIN").await;
        println!("{each_second:.1} transactions a second");
        assert!(each_second > 0.0 && each_second <= 5.0, "{each_second}");

        Broker::connect(server.url()).await?.queue("7").await?.send(message("A1")).await?;
        receivers.join_next().await.unwrap()??.ack().await?;
        broker.close().await?;
    }
    Ok(())
}

/// A handle that its broker has let go of needs no round trip to know that its queue is deleted.
async fn a_process_lets_go_of_the_queues_that_another_deletes() -> Outcome {
    let (schema, proxy) = (Schema::new(), Proxy::to(cluster::shared().port));
    let (here, there) = (schema.broker_at(&proxy.url()).await?, schema.broker().await?);
    let second = Duration::from_secs(1);
    let kept = here.create_queue("kept", QueueConfig::fifo().delay(second)).await?;
    for _ in 0..2 {
        let mut deleted = Vec::new();
        for _ in 0..40 {
            deleted.push(here.create_queue("passing", QueueConfig::fifo()).await?);
            there.delete_queue("passing").await?;
        }
        // The end of the delay brings a round of maintenance.
        kept.send(message("A1")).await?;
        schema.clock.advance(second);
        proxy.take_round_trips();
        for queue in deleted {
            assert_eq!(queue.try_receive().await.unwrap_err(), Error::QueueDeleted);
        }
        // The wake-up for that message can take a few.
        assert!(proxy.take_round_trips() < 10);
        kept.receive().await?.ack().await?;
    }
    Ok(())
}

cases! {
    a_process_lets_go_of_the_queues_that_another_deletes,
    a_send_a_receive_and_an_ack_each_take_two_round_trips,
    a_process_with_300_idle_queues_makes_at_most_five_transactions_a_second,
}
