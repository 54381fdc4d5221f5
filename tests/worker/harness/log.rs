//! What happened, and when.

use std::sync::Mutex;

use tokio::time::{Instant, Sleep, sleep_until};

use super::*;

#[derive(Clone)]
pub struct Log {
    began: Instant,
    entries: Arc<Mutex<Vec<(Duration, String)>>>,
}

impl Log {
    pub fn new() -> Self {
        Self { began: Instant::now(), entries: Arc::default() }
    }

    pub fn note(&self, what: impl Into<String>) {
        self.entries.lock().unwrap().push((self.began.elapsed(), what.into()));
    }

    /// Waits until `job` is lost, and notes it.
    pub async fn note_loss(self, job: Job) {
        job.lost().await;
        assert!(job.is_lost());
        self.note("lost");
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn at(&self, seconds: impl Into<f64>) -> Sleep {
        sleep_until(self.began + millis((seconds.into() * 1000.0).round() as u64))
    }

    pub fn worker<H, F>(&self, queue: &Queue, handler: H) -> Worker
    where
        H: FnOnce(Job) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Handled> + Send + 'static,
    {
        let log = self.clone();
        let logged = move |job: Job| {
            log.note(name(&job));
            handler(job)
        };
        Worker::new(queue.clone(), logged).backoff(Backoff::default().without_jitter())
    }

    pub fn batch_worker<H, F>(&self, queue: &Queue, size: usize, handler: H) -> Worker
    where
        H: FnOnce(Vec<Job>) -> F + Clone + Send + Sync + 'static,
        F: Future<Output = Handled> + Send + 'static,
    {
        let log = self.clone();
        let logged = move |jobs: Vec<Job>| {
            log.note(format!("[{}]", Vec::from_iter(jobs.iter().map(|job| name(job))).join(" ")));
            handler(jobs)
        };
        Worker::batch(queue.clone(), size, logged).backoff(Backoff::default().without_jitter())
    }

    /// Empties it. Groups have no order among them, so within an instant they are sorted.
    pub fn take_entries(&self) -> Vec<(Duration, String)> {
        let mut entries = std::mem::take(&mut *self.entries.lock().unwrap());
        entries.sort_by_key(|(time, what)| (*time, what.chars().next()));
        entries
    }

    /// The entries, as `A1@0 B1@0 A2@1.5`.
    pub fn take(&self) -> String {
        let print =
            |(time, what): (Duration, _)| format!("{what}@{}", time.as_millis() as f64 / 1000.0);
        Vec::from_iter(self.take_entries().into_iter().map(print)).join(" ")
    }
}
