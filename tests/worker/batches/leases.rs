//! Every lease of a batch is extended, and each can be lost alone.

use crate::harness::*;

fn short_leases() -> QueueConfig {
    fifo().visibility_timeout(secs(3))
}

async fn they_are_extended_while_a_batch_lingers_runs_and_is_bisected(t: &Fixture) -> Outcome {
    let queue = t.queue(short_leases(), "A1 B1").await?;
    let worker = t.batch_worker(&queue, 3, async |jobs: Vec<Job>| {
        work(10).await.and(fail_if(jobs.len() > 1))
    });
    assert_eq!(finish(worker.linger(secs(10)).concurrency(2)).await?, "succeeded 2");
    assert_eq!(t.log.take(), "[A1 B1]@10 [A1]@20 [B1]@30");
    assert_eq!(queue.totals().await?.received, 2);
    Ok(())
}

async fn a_head_that_loses_its_lease_is_told_and_the_others_go_on(t: &Fixture) -> Outcome {
    let (queue, log) = (t.queue(short_leases(), "A1 B1 C1").await?, t.log.clone());
    let worker = t.batch_worker(&queue, 3, async move |jobs: Vec<Job>| {
        for job in jobs {
            tokio::spawn(log.clone().note_loss(job));
        }
        work(5).await
    });
    let run = start(worker, t.at(20));
    t.at(1.5).await;
    queue.revoke_lease("B").await?;
    assert_eq!(run.await?, "succeeded 3, lost 1");
    assert_eq!(t.log.take(), "[A1 B1 C1]@0 lost@2 [B1]@5");
    Ok(())
}

async fn a_loss_that_only_the_ack_finds_costs_the_other_heads_nothing(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1 C1").await?;
    let run = start(t.batches_taking(&queue, 3, 2), t.at(9));
    t.at(1).await;
    queue.revoke_lease("B").await?;
    assert_eq!(run.await?, "succeeded 3, lost 1");
    assert_eq!(t.log.take(), "[A1 B1 C1]@0 [B1]@2");
    Ok(())
}

async fn a_run_that_is_revoked_mid_bisection_starts_again_in_order(t: &Fixture) -> Outcome {
    let queue = t.queue(short_leases().hold_after(1), "A1 A2 A3 A4").await?;
    let worker = t.batch_worker(&queue, 4, async |jobs: Vec<Job>| {
        work(5).await.and(fail_if(jobs.len() == 4 && jobs[0].receive_count() == 1))
    });
    let run = start(worker.one_group(), t.at(30));
    t.at(6.5).await;
    queue.revoke_lease("A").await?;
    assert_eq!(run.await?, "succeeded 4, lost 4");
    assert_eq!(t.log.take(), "[A1 A2 A3 A4]@0 [A1 A2]@5 [A1 A2 A3 A4]@10");
    Ok(())
}

cases! {
    they_are_extended_while_a_batch_lingers_runs_and_is_bisected,
    a_head_that_loses_its_lease_is_told_and_the_others_go_on,
    a_loss_that_only_the_ack_finds_costs_the_other_heads_nothing,
    a_run_that_is_revoked_mid_bisection_starts_again_in_order,
}
