//! A batch that fails as a whole is tried again in halves, at no cost.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::harness::*;

/// A table that takes all the rows of a batch, or none.
#[derive(Clone, Default)]
struct Table(Arc<Mutex<BTreeMap<String, Vec<u32>>>>);

impl Table {
    fn insert(&self, jobs: &[Job]) {
        let mut rows = self.0.lock().unwrap();
        jobs.iter().for_each(|job| rows.entry(job.group().into()).or_default().push(row(job)));
    }

    /// Checks that each group has all its good rows, once and in order.
    fn assert_has(&self, rows: u32, groups: u32, bad: &[u32]) {
        let mut expected = BTreeMap::<String, Vec<u32>>::new();
        for row in (0..rows).filter(|row| !bad.contains(row)) {
            expected.entry((row % groups).to_string()).or_default().push(row);
        }
        assert_eq!(*self.0.lock().unwrap(), expected);
    }
}

fn row(envelope: &Envelope) -> u32 {
    name(envelope).parse().unwrap()
}

async fn put_rows(queue: &Queue, rows: u32, groups: u32) -> Outcome {
    let message = |row: u32| Message::new(row.to_string()).group((row % groups).to_string());
    queue.send_batch((0..rows).map(message)).await?.all_ok().map(drop).map_err(Error::from)
}

/// Empties `dead`, and returns its rows in order.
async fn take_rows(dead: &Queue) -> Result<Vec<u32>> {
    let mut rows =
        Vec::from_iter(dead.peek(PeekQuery::new().limit(100)).await?.iter().map(|dead| row(dead)));
    rows.sort_unstable();
    dead.purge().await.map(|_| rows)
}

async fn one_bad_row_in_100_is_the_only_one_charged(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    let queue = t.queue(fifo().dead_letter_after(1, "dead"), "").await?;
    for groups in [100, 1] {
        put_rows(&queue, 100, groups).await?;
        let table = Table::default();
        let shared = table.clone();
        let worker = t.batch_worker(&queue, 100, async move |jobs: Vec<Job>| {
            fail_if(find(&jobs, "49").is_some()).map(|()| shared.insert(&jobs))
        });
        let worker = if groups == 1 { worker.one_group() } else { worker };
        let report = worker.run_until_empty().await?;
        assert_eq!((report.succeeded, report.failed, report.lost), (99, 1, 0));
        assert_eq!(take_rows(&dead).await?, [49]);
        table.assert_has(100, groups, &[49]);
        assert_eq!(t.log.take_entries().len(), 13);
    }
    Ok(())
}

async fn any_mix_of_bad_rows_keeps_order_and_spares_the_good(t: &Fixture) -> Outcome {
    let dead = t.other_queue("dead", fifo()).await?;
    let queue = t.queue(fifo().dead_letter_after(2, "dead"), "").await?;
    for seed in 0..8 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (groups, size) = (random.u32(1..12), random.usize(2..30));
        let bad = Vec::from_iter((0..60).filter(|_| random.u8(..10) == 0));
        put_rows(&queue, 60, groups).await?;
        let (table, is_run) = (Table::default(), seed % 2 == 0);
        let (shared, bad_rows) = (table.clone(), bad.clone());
        let worker = t.batch_worker(&queue, size, async move |jobs: Vec<Job>| {
            sleep(millis(row(&jobs[0]).into())).await;
            // A bad row that is odd spoils its whole batch, and one that is even is failed alone.
            let is_bad = |job: &Job| bad_rows.contains(&row(job));
            fail_if(jobs.iter().any(|job| is_bad(job) && row(job) % 2 == 1))?;
            for job in &jobs {
                if is_bad(job) {
                    job.fail("broken");
                    if is_run {
                        break;
                    }
                } else {
                    shared.insert(std::slice::from_ref(job));
                }
            }
            Ok(())
        });
        let worker = if is_run { worker.one_group() } else { worker };
        let report = worker.concurrency(3).run_until_empty().await?;
        assert_eq!((report.failed, report.lost), (2 * bad.len() as u64, 0), "seed {seed}");
        assert_eq!(take_rows(&dead).await?, bad, "seed {seed}");
        table.assert_has(60, groups, &bad);
    }
    Ok(())
}

async fn the_halves_need_no_receive(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1 B1 C1 D1 E1").await?;
    let worker = t.batch_worker(&queue, 5, async |jobs: Vec<Job>| fail_if(jobs.len() > 2));
    assert_eq!(finish(worker).await?, "succeeded 5");
    assert_eq!(t.log.take(), "[A1 B1 C1 D1 E1]@0 [A1 B1 C1]@0 [A1 B1]@0 [C1]@0 [D1 E1]@0");
    assert_eq!(queue.totals().await?.received, 5);
    Ok(())
}

async fn the_second_half_of_a_run_waits_for_the_first(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 A2 A3 A4").await?;
    let worker = t.batch_worker(&queue, 4, async |jobs: Vec<Job>| {
        fail_if(find(&jobs, "A2").is_some_and(|job| job.attempts() == 1))
    });
    let report = finish(worker.one_group().concurrency(2)).await?;
    assert_eq!(report, "succeeded 4, failed 1, released 2");
    assert_eq!(t.log.take(), "[A1 A2 A3 A4]@0 [A1 A2]@0 [A1]@0 [A2]@0 [A2 A3 A4]@1");
    Ok(())
}

async fn a_panic_is_bisected(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo().hold_after(1), "A1 B1 C1").await?;
    let worker = t.batch_worker(&queue, 3, async |jobs: Vec<Job>| {
        assert!(find(&jobs, "B1").is_none(), "a bad row");
        Ok(())
    });
    assert_eq!(finish(worker).await?, "succeeded 2, failed 1");
    assert_eq!(contents(&queue).await?, "B1");
    assert_eq!(head(&queue, "B").await?.last_error.unwrap(), "the handler panicked: a bad row");
    Ok(())
}

async fn a_timeout_is_bisected_and_each_half_has_the_whole_limit(t: &Fixture) -> Outcome {
    // The second handler returns `Ok` as soon as it is told to stop, which must not ack anything.
    for heeds_loss in [false, true] {
        let config = fifo().hold_after(1).visibility_timeout(secs(3));
        let (queue, log) = (t.queue(config, "A1 B1 C1 D1").await?, Log::new());
        let worker = log.batch_worker(&queue, 4, async move |jobs: Vec<Job>| {
            match find(&jobs, "A1") {
                Some(job) if heeds_loss => job.lost().await,
                Some(_) => pending().await,
                None => work(9).await?,
            }
            Ok(())
        });
        assert_eq!(finish(worker.time_limit(secs(10))).await?, "succeeded 3, failed 1");
        assert_eq!(log.take(), "[A1 B1 C1 D1]@0 [A1 B1]@10 [A1]@20 [B1]@30 [C1 D1]@39");
        assert!(head(&queue, "A").await?.last_error.unwrap().contains("time limit"));
        queue.purge().await?;
    }
    Ok(())
}

async fn a_permanent_failure_is_bisected_too(t: &Fixture) -> Outcome {
    let queue = t.queue(fifo(), "A1 B1").await?;
    let worker = t.batch_worker(&queue, 2, async |jobs: Vec<Job>| {
        find(&jobs, "A1").map_or(Ok(()), |_| Err(Failure::permanent("hopeless")))
    });
    assert_eq!(finish(worker).await?, "succeeded 1, failed_permanently 1");
    assert_eq!(contents(&queue).await?, "A1");
    Ok(())
}

async fn an_uncounted_failure_backs_off_without_halves(t: &Fixture) -> Outcome {
    for (names, is_run) in [("A1 B1 C1", false), ("A1 A2 A3", true)] {
        let (queue, log) = (t.queue(fifo().hold_after(1), names).await?, Log::new());
        let worker = log.batch_worker(&queue, 3, async |jobs: Vec<Job>| {
            fail_if(jobs[0].receive_count() < 3).map_err(Failure::uncounted)
        });
        let worker = if is_run { worker.one_group() } else { worker.linger(secs(9)) };
        assert_eq!(finish(worker).await?, "succeeded 3, released 6");
        let times = Vec::from_iter(log.take_entries().into_iter().map(|(time, _)| time.as_secs()));
        assert_eq!(times, [0, 1, 3]);
    }
    Ok(())
}

cases! {
    one_bad_row_in_100_is_the_only_one_charged,
    any_mix_of_bad_rows_keeps_order_and_spares_the_good,
    the_halves_need_no_receive,
    the_second_half_of_a_run_waits_for_the_first,
    a_panic_is_bisected,
    a_timeout_is_bisected_and_each_half_has_the_whole_limit,
    a_permanent_failure_is_bisected_too,
    an_uncounted_failure_backs_off_without_halves,
}
