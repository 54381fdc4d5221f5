//! Commits that take time, on a store whose writer is a task on the paused clock.

use std::sync::Mutex;

use tempfile::TempDir;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::harness::*;

struct SlowDisk {
    broker: Broker,
    stalled_until: Arc<Mutex<Instant>>,
    writer: JoinHandle<()>,
    _directory: TempDir,
}

impl SlowDisk {
    fn committing_every(period: Duration) -> Result<Self> {
        let (directory, builder) = (TempDir::new().unwrap(), Broker::builder());
        let builder = builder.clock(TokioClock::current()?);
        let (broker, mut writer) = simulation::open_stepped(builder, directory.path())?;
        let stalled_until = Arc::new(Mutex::new(Instant::now()));
        let until = stalled_until.clone();
        let writer = tokio::spawn(async move {
            loop {
                sleep(period).await;
                if Instant::now() >= *until.lock().unwrap() {
                    writer.step(false);
                }
            }
        });
        Ok(Self { broker, stalled_until, writer, _directory: directory })
    }

    async fn queue(&self, messages: &str) -> Result<Queue> {
        let queue = self.broker.create_queue("jobs", fifo().visibility_timeout(secs(3))).await?;
        put(&queue, messages).await.map(|()| queue)
    }

    /// Returns a function that stalls the disk.
    fn staller(&self, length: Duration) -> impl Fn() + Clone + use<> {
        let until = self.stalled_until.clone();
        move || *until.lock().unwrap() = Instant::now() + length
    }
}

fn names(log: &Log) -> String {
    Vec::from_iter(log.take_entries().into_iter().map(|(_, name)| name)).join(" ")
}

#[tokio::test(start_paused = true)]
async fn extensions_share_a_commit_so_that_many_leases_survive_a_slow_disk() -> Outcome {
    let disk = SlowDisk::committing_every(millis(300))?;
    let queue = disk.queue("A1 B1 C1 D1 E1 F1 G1 H1 I1 J1 K1 L1").await?;
    let facts = disk.broker.create_fact_store("done", FactConfig::new()).await?;
    let worker = Worker::new(queue, |_| work(20)).facts(facts).concurrency(24);
    assert_eq!(counts(worker.run(sleep(secs(30))).await?), "succeeded 12");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_waits_for_an_ack_that_is_on_its_way_to_disk() -> Outcome {
    let (disk, log) = (SlowDisk::committing_every(millis(10))?, Log::new());
    let (queue, stall) = (disk.queue("A1").await?, disk.staller(secs(20)));
    let worker = log.worker(&queue, async move |_| {
        sleep(millis(1500)).await;
        stall();
        Ok(())
    });
    assert_eq!(counts(worker.grace_period(secs(1)).run(log.at(2)).await?), "succeeded 1");
    assert!(log.elapsed() > secs(21));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_prefetched_message_whose_lease_ran_out_during_an_ack_does_not_start() -> Outcome {
    let (disk, log) = (SlowDisk::committing_every(millis(10))?, Log::new());
    let (queue, stall) = (disk.queue("A1 A2").await?, disk.staller(secs(4)));
    let worker = log.worker(&queue, async move |job: Job| {
        if name(&job) == "A1" {
            stall();
        }
        Ok(())
    });
    worker.prefetch(2).concurrency(2).run(log.at(20)).await?;
    assert_eq!(names(&log), "A1 A2");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_handler_does_not_start_if_its_lease_ran_out_during_the_claim() -> Outcome {
    let (disk, log) = (SlowDisk::committing_every(millis(10))?, Log::new());
    let (queue, stall) = (disk.queue("A1 A2").await?, disk.staller(secs(4)));
    let facts = disk.broker.create_fact_store("done", FactConfig::new()).await?;
    let worker = log.worker(&queue, |_| work(2)).facts_by(facts, move |job| {
        if (name(job), job.receive_count()) == ("A1", 1) {
            stall();
        }
        Ok(name(job).to_owned())
    });
    worker.concurrency(2).run(log.at(20)).await?;
    assert_eq!(names(&log), "A1 A2");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_store_that_stops_during_an_ack_stops_the_worker() -> Outcome {
    let (disk, log) = (SlowDisk::committing_every(millis(10))?, Log::new());
    let (queue, stall) = (disk.queue("A1 A2").await?, disk.staller(secs(60)));
    let worker = log.worker(&queue, async move |_| work(0).await.map(|()| stall()));
    let run = start(worker.prefetch(2), log.at(60));
    log.at(1).await;
    disk.writer.abort();
    assert!(matches!(run.await, Err(Error::StoreFailed { .. })));
    assert_eq!((names(&log), log.elapsed()), ("A1".into(), secs(1)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_job_is_lost_at_its_deadline_while_a_renewal_hangs() -> Outcome {
    let (disk, log) = (SlowDisk::committing_every(millis(10))?, Log::new());
    let (queue, stall) = (disk.queue("A1").await?, disk.staller(secs(60)));
    let (lost_at, noted) = std::sync::mpsc::channel();
    let worker = log.worker(&queue, async move |job: Job| {
        let began = Instant::now();
        stall();
        job.lost().await;
        Ok(lost_at.send(began.elapsed())?)
    });
    assert_eq!(counts(worker.run(log.at(30)).await?), "lost 1");
    // The renewal after one second took effect in memory.
    assert!((millis(3900)..=secs(4)).contains(&noted.recv().unwrap()));
    Ok(())
}
