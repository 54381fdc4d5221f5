//! Leases are extended up to the time limit, and a handler hears when one is lost.

use tokio::time::advance;

use crate::harness::*;

async fn w3_prefetched_messages_are_extended_too(t: &Fixture) -> Outcome {
    let names = Vec::from_iter((1..=10).map(|n| format!("A{n}")));
    let queue = t.queue(fifo().visibility_timeout(secs(5)), &names.join(" ")).await?;
    let runs = [(); 2].map(|()| start(t.taking(&queue, 2).prefetch(10), t.at(60)));
    for run in runs {
        run.await?;
    }
    let expected = names.into_iter().zip(0..).map(|(name, n)| (secs(2 * n), name));
    assert_eq!(t.log.take_entries(), Vec::from_iter(expected));
    let totals = queue.totals().await?;
    assert_eq!((totals.received, totals.acked), (10, 10));
    Ok(())
}

async fn w4_no_late_extension_overwrites_a_delay(t: &Fixture) -> Outcome {
    // On a standard queue, nothing but the worker would stop one.
    for (name, config) in [("fifo", fifo()), ("standard", QueueConfig::standard())] {
        let queue = t.other_queue(name, config.visibility_timeout(secs(30))).await?;
        let messages = (0..1000).map(|n| Message::new(n.to_string()).group(n.to_string()));
        queue.send_batch(messages).await?.all_ok().unwrap();
        let log = Log::new();
        let worker = log.worker(&queue, async |job: Job| {
            if job.attempts() > 1 {
                return Ok(());
            }
            // Leases are extended every third of their length.
            work(10).await?;
            fail_if(job.sequence().is_multiple_of(2)).map_err(|failure| failure.after(secs(1)))
        });
        let report = worker.concurrency(1000).run(log.at(60)).await?;
        assert_eq!(counts(report), "succeeded 1000, failed 500");
        let starts = Vec::from_iter(log.take_entries().into_iter().map(|(time, _)| time));
        assert_eq!(starts, [vec![secs(0); 1000], vec![secs(11); 500]].concat());
    }
    Ok(())
}

async fn w6_a_handler_that_outlasts_its_lease_runs_once(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(1)), "A1").await?;
    assert_eq!(finish(t.taking(&queue, 10).concurrency(2)).await?, "succeeded 1");
    assert_eq!(t.log.take(), "A1@0");
    Ok(())
}

async fn the_shortest_lease_is_kept_alive(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1").await?;
    let worker = t.taking(&queue, 1).visibility_timeout(millis(10)).concurrency(2);
    assert_eq!(finish(worker).await?, "succeeded 1");
    assert_eq!(t.log.take(), "A1@0");
    Ok(())
}

async fn an_unlimited_lease_needs_no_setting(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(None), "A1").await?;
    let worker = t.taking(&queue, 100).concurrency(2).facts(t.facts().await?);
    assert_eq!(counts(worker.run(t.at(200)).await?), "succeeded 1");
    Ok(())
}

async fn a_handler_has_15_minutes_by_default(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(2), "A1").await?;
    let report = t.worker(&queue, |_| pending()).concurrency(2).run(t.at(2000)).await?;
    assert_eq!(counts(report), "failed 2");
    assert_eq!(t.log.take(), "A1@0 A1@901");
    let reason = head(&queue, "A").await?.last_error.unwrap();
    assert!(reason.contains("time limit of 900s"), "{reason}");
    Ok(())
}

async fn each_prefetched_message_has_the_whole_time_limit(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 A3").await?;
    let worker = t.taking(&queue, 4).prefetch(3).time_limit(secs(5));
    assert_eq!(finish(worker).await?, "succeeded 3");
    Ok(())
}

async fn the_time_limit_drops_the_handler_and_tells_what_it_spawned(t: &Fixture) -> Outcome {
    let (queue, log) = (t.queue(fifo().hold_after(1), "A1").await?, t.log.clone());
    let worker = t.worker(&queue, async move |job: Job| {
        tokio::spawn(log.clone().note_loss(job));
        work(8).await.map(|()| log.note("finished"))
    });
    assert_eq!(counts(worker.time_limit(secs(7)).run(t.at(20)).await?), "failed 1");
    assert_eq!(t.log.take(), "A1@0 lost@7");
    Ok(())
}

async fn a_handler_is_told_of_a_lost_lease_and_its_result_is_ignored(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(3)), "A1 A2").await?;
    let log = t.log.clone();
    let worker = t.worker(&queue, async move |job: Job| {
        if job.receive_count() == 1 {
            log.note_loss(job).await;
        }
        Ok(())
    });
    let run = start(worker.prefetch(2), t.at(60));
    t.at(4.5).await;
    assert_eq!(queue.revoke_lease("A").await?, 2);
    let taken = queue.receive().await?;
    t.at(6).await;
    taken.ack().await?;
    assert_eq!(run.await?, "succeeded 1, lost 2");
    assert_eq!(t.log.take(), "A1@0 lost@5 A2@6");
    Ok(())
}

async fn a_loss_is_noticed_within_10_seconds_however_long_the_lease(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(3600)), "A1").await?;
    let log = t.log.clone();
    let worker = t.worker(&queue, async move |job| {
        log.note_loss(job).await;
        Ok(())
    });
    let run = start(worker, t.at(60));
    t.at(1).await;
    queue.purge().await?;
    assert_eq!(run.await?, "lost 1");
    assert_eq!(t.log.take(), "A1@0 lost@10");
    Ok(())
}

async fn a_stall_past_the_lease_repeats_the_message_and_keeps_the_order(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().visibility_timeout(secs(3)), "A1 A2").await?;
    let worker = t.worker(&queue, async |job: Job| {
        if job.receive_count() == 1 {
            advance(secs(4)).await;
        }
        Ok(())
    });
    assert_eq!(finish(worker.prefetch(2)).await?, "succeeded 2, lost 2");
    assert_eq!(t.log.take(), "A1@0 A1@4 A2@4");
    Ok(())
}

cases! {
    w3_prefetched_messages_are_extended_too,
    w4_no_late_extension_overwrites_a_delay,
    w6_a_handler_that_outlasts_its_lease_runs_once,
    the_shortest_lease_is_kept_alive,
    an_unlimited_lease_needs_no_setting,
    a_handler_has_15_minutes_by_default,
    each_prefetched_message_has_the_whole_time_limit,
    the_time_limit_drops_the_handler_and_tells_what_it_spawned,
    a_handler_is_told_of_a_lost_lease_and_its_result_is_ignored,
    a_loss_is_noticed_within_10_seconds_however_long_the_lease,
    a_stall_past_the_lease_repeats_the_message_and_keeps_the_order,
}
