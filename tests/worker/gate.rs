//! The gate is passed before each lease.

use tokio::sync::Semaphore;

use crate::harness::*;

async fn waiting_at_the_gate_holds_no_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(1)), "A1 A2 B1").await?;
    let worker = t.taking(&queue, 0).concurrency(4).prefetch(4).gate(|| sleep(secs(10)));
    let run = start(worker, t.at(35));
    for (time, received) in [(5, 0), (15, 1), (25, 2)] {
        t.at(time).await;
        let stats = queue.stats().await?;
        assert_eq!((stats.totals.received, stats.in_flight), (received, 0), "at {time} s");
    }
    assert_eq!(run.await?, "succeeded 3");
    assert_eq!(t.log.take(), "A1@10 B1@20 A2@30");
    Ok(())
}

async fn a_retry_passes_the_gate_again(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(3), "A1").await?;
    finish(t.worker(&queue, async |_| fail_if(true)).gate(|| sleep(secs(10)))).await?;
    assert_eq!(t.log.take(), "A1@10 A1@21 A1@33");
    Ok(())
}

async fn an_idle_worker_saves_up_no_burst(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "").await?;
    let run = start(t.taking(&queue, 0).concurrency(8).gate(|| sleep(secs(1))), t.at(99));
    t.at(60).await;
    put(&queue, "A1 B1 C1").await?;
    run.await?;
    assert_eq!(t.log.take(), "A1@61 B1@62 C1@63");
    Ok(())
}

async fn a_permit_is_held_until_the_job_is_settled(t: &Fixture) -> Outcome {
    let (queue, permits) = (t.queue(fifo(), "A1 B1 C1").await?, Arc::new(Semaphore::new(2)));
    let shared = permits.clone();
    finish(t.taking(&queue, 5).concurrency(8).gate(|| shared.acquire_owned())).await?;
    assert_eq!(t.log.take(), "A1@0 B1@0 C1@5");
    assert_eq!(permits.available_permits(), 2);
    Ok(())
}

async fn idle_workers_hold_no_permit(t: &Fixture) -> Outcome {
    let permits = Arc::new(Semaphore::new(2));
    let mut runs = Vec::new();
    for name in ["one", "two", "three", "jobs"] {
        let (queue, shared) = (t.other_queue(name, fifo()).await?, permits.clone());
        runs.push(start(
            t.taking(&queue, 5).concurrency(4).gate(|| shared.acquire_owned()),
            t.at(30),
        ));
    }
    t.at(1).await;
    assert_eq!(permits.available_permits(), 2);
    put(&t.broker().queue("jobs").await?, "A1 B1 C1").await?;
    t.at(20).await;
    assert_eq!((t.log.take(), permits.available_permits()), ("A1@1 B1@1 C1@6".into(), 2));
    for run in runs {
        run.await?;
    }
    Ok(())
}

async fn a_permit_goes_back_if_another_receiver_was_quicker(t: &Fixture) -> Outcome {
    let (queue, permits) = (t.queue(fifo(), "A1").await?, Arc::new(Semaphore::new(0)));
    let shared = permits.clone();
    let run = start(t.taking(&queue, 0).gate(|| shared.acquire_owned()), t.at(9));
    t.at(1).await;
    queue.receive().await?.ack().await?;
    permits.add_permits(1);
    t.at(2).await;
    assert_eq!((permits.available_permits(), run.await?), (1, String::new()));
    Ok(())
}

async fn a_shut_gate_delays_neither_a_shutdown_nor_a_drain(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let gated = || t.taking(&queue, 0).concurrency(3).gate(never);
    assert_eq!(counts(gated().run(t.at(5)).await?), "");
    queue.purge().await?;
    queue.close().await?;
    assert_eq!(counts(gated().run_until_drained().await?), "");
    assert_eq!(t.log.elapsed(), secs(5));
    Ok(())
}

async fn a_panic_in_the_gate_reaches_the_caller(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let worker = t.taking(&queue, 0).gate(async || panic!("no limiter"));
    let panic = tokio::spawn(worker.run(never())).await.unwrap_err().into_panic();
    assert_eq!(panic.downcast_ref(), Some(&"no limiter"));
    assert_eq!(queue.totals().await?.received, 0);
    Ok(())
}

cases! {
    waiting_at_the_gate_holds_no_lease,
    a_retry_passes_the_gate_again,
    an_idle_worker_saves_up_no_burst,
    a_permit_is_held_until_the_job_is_settled,
    idle_workers_hold_no_permit,
    a_permit_goes_back_if_another_receiver_was_quicker,
    a_shut_gate_delays_neither_a_shutdown_nor_a_drain,
    a_panic_in_the_gate_reaches_the_caller,
}
