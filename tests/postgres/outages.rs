//! What a caller is told when the connection or the server goes.

use std::sync::Arc;

use tokio::sync::{Semaphore, mpsc};

use crate::harness::*;

async fn behind_a_proxy() -> Result<(Proxy, Queue)> {
    let proxy = Proxy::to(cluster::shared().port);
    let broker = Schema::new().broker_at(&proxy.url()).await?;
    Ok((proxy, broker.create_queue("jobs", QueueConfig::fifo()).await?))
}

async fn a_connection_that_breaks_before_the_commit_costs_the_caller_nothing() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    // As a statement is prepared, and as one runs.
    for (marker, name) in
        [("ON CONFLICT (owner, lane) DO UPDATE SET depth = 0", "A1"), ("unnest", "A2")]
    {
        proxy.cut_at(marker, Cut::BeforeRequest);
        queue.send(message(name).dedup_id(name)).await?;
        queue.stats().await?;
        proxy.cut_all();
    }
    assert!(proxy.has_cut());
    assert_eq!(contents(&queue).await?, "A1 A2");
    Ok(())
}

async fn a_commit_with_no_reply_is_unknown_and_safe_to_repeat() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    for (name, cut) in
        [("A: lost request", Cut::BeforeRequest), ("B: lost reply", Cut::BeforeReply)]
    {
        proxy.cut_at(name, cut);
        let (error, back) =
            queue.send(message(name).dedup_id(name)).await.unwrap_err().into_parts();
        assert!(matches!(error, Error::OutcomeUnknown { .. }) && error.is_outage(), "{error}");
        assert!(
            error.to_string().contains("stored, so repeat it, a send with the same"),
            "{error}"
        );
        queue.send(back).await?;
    }
    assert_eq!(contents(&queue).await?, "A: lost request B: lost reply");
    Ok(())
}

async fn a_worker_counts_a_commit_whose_reply_was_lost_as_a_success() -> Outcome {
    let (proxy, queue) = behind_a_proxy().await?;
    let next = queue.broker().create_queue("next", QueueConfig::fifo()).await?;
    queue.send(message("A1")).await?;
    queue.close().await?;
    proxy.cut_at("A: follow-up", Cut::BeforeReply);
    let target = next.clone();
    let handler = async move |job: Job| {
        job.send_on_ack(&target, message("A: follow-up"));
        Ok::<(), Failure>(())
    };
    let report = Worker::new(queue, handler).run_until_drained().await?;
    assert_eq!((proxy.has_cut(), report.succeeded, report.lost), (true, 1, 0));
    assert_eq!(contents(&next).await?, "A: follow-up");
    Ok(())
}

async fn a_wake_up_that_is_missed_while_disconnected_is_made_up_for() -> Outcome {
    let (schema, proxy) = (Schema::new(), Proxy::to(cluster::shared().port));
    let queue = schema.queue(QueueConfig::fifo()).await?;
    let cut_off = schema.broker_at(&proxy.url()).await?.queue("jobs").await?;
    let receiver = waiting_receiver(&cut_off).await;
    proxy.cut_all();
    queue.send(message("A1")).await?;
    assert_eq!(receiver.await?.body(), "A1");
    Ok(())
}

async fn a_server_that_is_down_is_an_outage_and_the_same_broker_goes_on_after_it() -> Outcome {
    let server = Cluster::start("");
    let queue =
        Broker::connect(server.url()).await?.create_queue("jobs", QueueConfig::fifo()).await?;
    queue.send(message("A1").dedup_id("x")).await?;
    let delivery = queue.receive().await?;
    server.crash();
    let refused = queue.send(message("A2")).await.unwrap_err();
    assert!(matches!(refused.error(), Error::Unavailable { .. }), "{refused}");
    assert!(refused.to_string().contains("nothing changed, so it is safe to try again"));
    assert!(delivery.ack().await.unwrap_err().is_outage());
    assert!(Broker::connect(server.url()).await.unwrap_err().is_outage());

    server.resume();
    assert!(queue.send(message("A1").dedup_id("x")).await?.is_duplicate());
    queue.send(refused.into_message()).await?;
    delivery.ack().await?;
    assert_eq!(contents(&queue).await?, "A2");
    Ok(())
}

async fn a_worker_rides_out_a_restart_and_repeats_no_job() -> Outcome {
    let server = Cluster::start("");
    let broker = Broker::connect(server.url()).await?;
    let queue = broker.create_queue("jobs", QueueConfig::fifo()).await?;
    let facts = broker.create_fact_store("done", FactConfig::new()).await?;
    let ((started, mut starts), may_finish) =
        (mpsc::unbounded_channel(), Arc::new(Semaphore::new(0)));
    let permits = may_finish.clone();
    let handler = async move |job: Job| {
        started.send(job.body().clone()).unwrap();
        permits.acquire().await.unwrap().forget();
        Ok::<(), Failure>(())
    };
    queue.send_batch(["A1", "A2"].map(message)).await?.all_ok()?;
    let worker = Worker::new(queue.clone(), handler).concurrency(2).facts(facts);
    let worker = tokio::spawn(worker.run_until_drained());
    assert_eq!(starts.recv().await.unwrap(), "A1");

    server.crash();
    may_finish.add_permits(2);
    // For the idle task to poll, and for the ack to be tried.
    tokio::time::sleep(Duration::from_millis(1500)).await;
    server.resume();
    queue.close().await?;
    assert_eq!(worker.await??.succeeded, 2);
    assert_eq!((starts.recv().await.unwrap(), starts.recv().await), ("A2".into(), None));
    Ok(())
}

cases! {
    a_connection_that_breaks_before_the_commit_costs_the_caller_nothing,
    a_commit_with_no_reply_is_unknown_and_safe_to_repeat,
    a_worker_counts_a_commit_whose_reply_was_lost_as_a_success,
    a_wake_up_that_is_missed_while_disconnected_is_made_up_for,
    a_server_that_is_down_is_an_outage_and_the_same_broker_goes_on_after_it,
    a_worker_rides_out_a_restart_and_repeats_no_job,
}
