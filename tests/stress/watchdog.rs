//! Waiting for threads in a way that ends even if they do not.

use std::thread::{self, JoinHandle};
use std::time::Duration;

const TICK: Duration = Duration::from_millis(2);
/// About 30 seconds. Ticks are counted, not timed, so a stalled machine raises no alarm.
pub const PATIENCE: u32 = 15_000;

/// Returns false if `patience` ticks pass with no change in `progress` and `done` still false.
pub fn wait_until(
    patience: u32,
    progress: impl Fn() -> u64,
    mut done: impl FnMut() -> bool,
) -> bool {
    let (mut seen, mut idle) = (progress(), 0);
    while !done() {
        if idle == patience {
            return false;
        }
        thread::sleep(TICK);
        let now = progress();
        (seen, idle) = (now, if now == seen { idle + 1 } else { 0 });
    }
    true
}

/// Named threads. They are not scoped, because a stuck one must be left behind.
pub struct Crew<T> {
    running: Vec<JoinHandle<T>>,
    pub results: Vec<T>,
}

impl<T: Send + 'static> Crew<T> {
    pub fn new() -> Self {
        Self { running: Vec::new(), results: Vec::new() }
    }

    pub fn spawn(&mut self, name: String, work: impl FnOnce() -> T + Send + 'static) {
        self.running.push(thread::Builder::new().name(name).spawn(work).unwrap());
    }

    /// Waits for the threads whose names start with `role`, and passes on any thread's panic.
    pub fn finish(
        &mut self,
        role: &str,
        patience: u32,
        progress: impl Fn() -> u64,
    ) -> Result<(), String> {
        let done = || {
            for thread in self.running.extract_if(.., |thread| thread.is_finished()) {
                self.results.push(thread.join().unwrap_or_else(|e| std::panic::resume_unwind(e)));
            }
            !self.names().any(|name| name.starts_with(role))
        };
        if wait_until(patience, progress, done) {
            return Ok(());
        }
        let stuck: Vec<_> = self.names().collect();
        Err(format!("no progress, so a lost wake-up or a deadlock; still running: {stuck:?}"))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.running.iter().filter_map(|thread| thread.thread().name())
    }
}

#[test]
fn a_stuck_thread_is_reported_by_name() {
    let (_keep_it_waiting, never) = std::sync::mpsc::channel::<()>();
    let mut crew = Crew::new();
    crew.spawn("consumer 0".into(), move || never.recv());
    assert!(crew.finish("consumer", 3, || 0).unwrap_err().contains("consumer 0"));
}
