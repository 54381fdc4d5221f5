//! The queue, the fact store or the broker ends under a running worker.

use crate::harness::*;

/// Its handler runs until it is told to stop.
fn patient(t: &Fixture, queue: &Queue) -> Worker {
    let log = t.log.clone();
    t.worker(queue, async move |job| {
        log.note_loss(job).await;
        Ok(())
    })
}

async fn a_deleted_queue_stops_the_worker_and_its_handlers(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2").await?;
    let run = start(patient(t, &queue).concurrency(2).prefetch(2), never());
    t.at(1).await;
    t.broker().delete_queue("jobs").await?;
    assert_eq!(run.await, Err(Error::QueueDeleted));
    assert_eq!(t.log.take(), "A1@0 lost@10");
    assert_eq!(finish(t.taking(&queue, 0)).await, Err(Error::QueueDeleted));
    Ok(())
}

async fn a_queue_that_is_deleted_during_a_shutdown_is_still_reported(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let run = start(patient(t, &queue), t.at(1));
    t.at(2).await;
    t.broker().delete_queue("jobs").await?;
    assert_eq!(run.await, Err(Error::QueueDeleted));
    Ok(())
}

async fn a_broker_that_is_closed_during_a_shutdown_is_still_reported(t: &Fixture) -> Outcome {
    let run = start(patient(t, &t.queue(fifo(), "A1").await?), t.at(1));
    t.at(2).await;
    blocking::wait(t.broker().close())?;
    assert_eq!(run.await, Err(Error::BrokerClosed));
    Ok(())
}

async fn a_closed_broker_stops_idle_gated_and_busy_workers(t: &Fixture) -> Outcome {
    let (busy, idle) = (t.queue(fifo(), "A1").await?, t.other_queue("idle", fifo()).await?);
    let workers = [t.taking(&busy, 2), t.taking(&idle, 0), t.taking(&idle, 0).gate(never)];
    let runs = workers.map(|worker| start(worker, never()));
    t.at(1).await;
    blocking::wait(t.broker().close())?;
    for run in runs {
        assert_eq!(run.await, Err(Error::BrokerClosed));
    }
    assert_eq!(t.log.elapsed(), secs(2));
    Ok(())
}

async fn a_deleted_fact_store_stops_the_worker_and_costs_no_attempt(t: &Fixture) -> Outcome {
    // It is found out by the claim, by the commit, and by the extension.
    for (deleted_at, handler_seconds) in [(0.5, 0), (1.5, 2), (1.5, 20)] {
        let (queue, log) = (t.queue(fifo().hold_after(1), "").await?, Log::new());
        queue.send(message("A1").delay(secs(1))).await?;
        let run = start(t.taking(&queue, handler_seconds).facts(t.facts().await?), never());
        log.at(deleted_at).await;
        t.broker().delete_fact_store("done").await?;
        assert_eq!(run.await, Err(Error::FactStoreDeleted));
        let again = queue.receive_timeout(secs(1)).await?.expect("it is neither leased nor held");
        again.ack().await?;
    }
    Ok(())
}

cases! {
    a_deleted_queue_stops_the_worker_and_its_handlers,
    a_queue_that_is_deleted_during_a_shutdown_is_still_reported,
    a_broker_that_is_closed_during_a_shutdown_is_still_reported,
    a_closed_broker_stops_idle_gated_and_busy_workers,
    a_deleted_fact_store_stops_the_worker_and_costs_no_attempt,
}
