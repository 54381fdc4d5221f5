//! Which messages make up a batch.

use tokio::sync::Semaphore;

use crate::harness::*;

async fn a_batch_has_the_heads_of_many_groups(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 B1 C1 D1").await?;
    assert_eq!(finish(t.batches_taking(&queue, 3, 1)).await?, "succeeded 5");
    assert_eq!(t.log.take(), "[A1 B1 C1]@0 [D1 A2]@1");
    Ok(())
}

async fn or_the_leading_run_of_one(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 A3 A4 B1 B2").await?;
    let worker = t.batches_taking(&queue, 3, 1).one_group();
    assert_eq!(finish(worker).await?, "succeeded 6");
    assert_eq!(t.log.take(), "[A1 A2 A3]@0 [B1 B2]@1 [A4]@2");
    Ok(())
}

async fn a_standard_queue_gives_any_messages(t: &Fixture) -> Outcome {
    let queue = t.queue(QueueConfig::standard(), "A1 A1 A1").await?;
    assert_eq!(finish(t.batches_taking(&queue, 2, 1)).await?, "succeeded 3");
    assert_eq!(t.log.take(), "[A1 A1]@0 [A1]@1");
    Ok(())
}

async fn the_gate_is_passed_once_for_a_batch_and_its_halves(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1 C1").await?;
    let (permits, log) = (Arc::new(Semaphore::new(1)), t.log.clone());
    let gate = async move || {
        let permit = permits.acquire_owned().await;
        log.note("gate");
        permit
    };
    let worker = t
        .batch_worker(&queue, 2, async |jobs: Vec<Job>| work(1).await.and(fail_if(jobs.len() > 1)));
    assert_eq!(finish(worker.gate(gate).concurrency(2)).await?, "succeeded 3");
    assert_eq!(t.log.take(), "[A1 B1]@0 gate@0 [A1]@1 [B1]@2 [C1]@3 gate@3");
    Ok(())
}

cases! {
    a_batch_has_the_heads_of_many_groups,
    or_the_leading_run_of_one,
    a_standard_queue_gives_any_messages,
    the_gate_is_passed_once_for_a_batch_and_its_halves,
}
