//! Carries a move task out, a step at a time.
//!
//! Each move is atomic, and the count is saved after each step. A crash between the two leaves the
//! count too low, so the resumed task can also take that many of the messages that came later.
//!
//! A step goes group by group and passes over what is in flight, so it too can take later messages.
//! The task then goes past its count, until none of the earlier ones is left.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use laneq::{Error, MessageState, PeekQuery, Peeked, Queue, Redrive};

use super::task::{Status, Task};
use crate::config::update_config;
use crate::sqs::{Code, Fault, Result, Service, off_thread};

const TIME_LIMIT: Duration = Duration::from_hours(36);
const PAUSE: Duration = Duration::from_millis(100);
const SHARING_DELAY: Duration = Duration::from_secs(3);
const OUTAGE_PAUSE: Duration = Duration::from_secs(1);
/// A step first sorts the queue's groups, so a large task takes few, large steps.
const STEPS_AT_MOST: u64 = 16;
const SMALLEST_STEP: u64 = 10_000;
/// How many messages `left_behind` looks at. The number is small because a peek reads their bodies.
const PEEKED: usize = 64;

/// The tasks that this server is running, by ID, each with the lock that its steps take.
#[derive(Default)]
pub(in crate::sqs) struct Runners(Mutex<HashMap<String, StepLock>>);

type StepLock = Arc<tokio::sync::Mutex<()>>;

impl Runners {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, StepLock>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn step_lock(&self, task_id: &str) -> StepLock {
        self.lock().get(task_id).cloned().unwrap_or_default()
    }
}

struct Runner {
    service: Arc<Service>,
    source: Queue,
    task_id: String,
    /// The time and the count from which the rate is measured.
    pace: (Duration, u64),
    /// The number of moved messages at which the task may be complete.
    goal: u64,
}

enum Next {
    Step,
    Pause,
    End,
}

impl Service {
    pub(in crate::sqs) async fn resume_move_tasks(self: &Arc<Self>) -> laneq::Result<()> {
        for (queue, config) in self.queues_with_configs().await? {
            Task::running(&config).map_or(Ok(()), |task| self.run_move_task(&queue, &task))?;
        }
        Ok(())
    }

    /// Runs the tasks of other servers too, so that no task stops when its server does. The step
    /// lock keeps the steps of one task from overlapping.
    pub(in crate::sqs) async fn share_move_tasks(self: Arc<Self>) {
        let mut delay = SHARING_DELAY;
        while self.stopping.run_until_cancelled(tokio::time::sleep(delay)).await.is_some() {
            let began = Instant::now();
            self.stopping.run_until_cancelled(self.resume_move_tasks()).await;
            // Each search reads every queue's config, so a slow search is repeated less often.
            delay = SHARING_DELAY.max(10 * began.elapsed());
        }
    }

    pub(super) fn run_move_task(
        self: &Arc<Self>,
        source: &Queue,
        task: &Task,
    ) -> laneq::Result<()> {
        let (service, source, task_id) = (self.clone(), source.clone(), task.id.clone());
        let pace = (self.broker.monotonic_time()?, task.moved);
        if let Entry::Vacant(entry) = self.move_tasks.lock().entry(task_id.clone()) {
            entry.insert(StepLock::default());
            self.tasks.spawn(Runner { service, source, task_id, pace, goal: task.to_move }.run());
        }
        Ok(())
    }
}

impl Runner {
    async fn run(mut self) {
        while !self.service.stopping.is_cancelled() {
            let began = Instant::now();
            match self.step().await {
                Ok(Next::Step) => {}
                Ok(Next::Pause) => self.pause(4 * began.elapsed()).await,
                // An outage of the database may end, so the step is retried.
                Err(fault) if !fault.code.is_senders() && self.service.monotonic_time().is_ok() => {
                    self.pause(OUTAGE_PAUSE).await;
                }
                // The source or the broker has gone, and the task with it.
                Ok(Next::End) | Err(_) => break,
            }
        }
        self.service.move_tasks.lock().remove(&self.task_id);
    }

    async fn pause(&self, length: Duration) {
        self.service.stopping.run_until_cancelled(tokio::time::sleep(length.max(PAUSE))).await;
    }

    async fn step(&mut self) -> Result<Next> {
        let _guard = self.service.lock_step(&self.task_id).await?;
        let task = Task::running(&self.source.config().await?);
        let Some(mut task) = task.filter(|task| task.id == self.task_id) else {
            return Ok(Next::End);
        };
        let now = self.service.monotonic_time()?;
        let limit = self.allowance(&task, now);
        let (moved, redrive_error) = self.redrive(&task, limit).await;
        task.moved += moved;
        if task.moved >= self.goal {
            self.goal = task.moved + self.left_behind(&task).await?;
        }

        let is_late = task.age(now) >= TIME_LIMIT;
        task.failure = match &redrive_error {
            None if moved < limit || task.moved >= self.goal => {
                task.status = Status::Completed;
                None
            }
            Some(Error::QueueNotFound { .. } | Error::QueueDeleted) => {
                Some(Code::QueueDoesNotExist.query_code())
            }
            Some(Error::Invalid { field: "redrive target", .. }) => {
                Some("CouldNotDetermineMessageSource".into())
            }
            None | Some(Error::InFlight { .. } | Error::Full { .. }) => {
                is_late.then(|| "TaskTimedOut".into())
            }
            Some(outage) if outage.is_outage() => None,
            Some(other) => Some(Fault::from(other.clone()).message),
        };
        if task.failure.is_some() {
            task.status = Status::Failed;
        }
        if redrive_error.is_some() {
            // The rate is measured anew, so that time spent blocked does not allow a burst.
            self.pace = (now, task.moved);
        }
        update_config::<Fault>(&self.source, |config| Ok(task.progress_saved_in(config))).await?;
        Ok(match task.status {
            Status::Running if redrive_error.is_some() || task.rate.is_some() => Next::Pause,
            Status::Running => Next::Step,
            _ => Next::End,
        })
    }

    fn allowance(&self, task: &Task, now: Duration) -> u64 {
        let (since, moved_then) = self.pace;
        let millis = now.saturating_sub(since).as_millis() as u64;
        let due = task.rate.map_or(u64::MAX, |rate| moved_then + rate * millis / 1000);
        let step = SMALLEST_STEP.max(task.to_move / STEPS_AT_MOST);
        due.min(self.goal).saturating_sub(task.moved).min(step)
    }

    /// How many of the oldest messages were there before the task began.
    async fn left_behind(&self, task: &Task) -> Result<u64> {
        let oldest = self.oldest_movable().await?;
        let arrival = |one: &Peeked| one.dead_letter().map_or(one.sent_at(), |it| it.moved_at);
        // Arrival times follow the present wall clock, which may have been set since the task
        // began.
        let started_at = self.service.broker.now()? - task.age(self.service.monotonic_time()?);
        Ok(oldest.iter().filter(|&one| arrival(one) < started_at).count() as u64)
    }

    /// The first few messages that are not scheduled, since a redrive leaves those that are.
    async fn oldest_movable(&self) -> Result<Vec<Peeked>> {
        let mut after = 0;
        loop {
            let mut page = self.source.peek(PeekQuery::new().after(after).limit(PEEKED)).await?;
            let Some(last) = page.last() else { return Ok(page) };
            after = last.sequence();
            page.retain(|one| one.state() != MessageState::Scheduled);
            if !page.is_empty() {
                return Ok(page);
            }
        }
    }

    /// Returns how many messages moved, and the error that stopped the rest.
    async fn redrive(&self, task: &Task, limit: u64) -> (u64, Option<Error>) {
        if limit == 0 {
            return (0, None);
        }
        let redrive = task.destination.iter().fold(Redrive::all().limit(limit), Redrive::to);
        let source = self.source.clone();
        match off_thread(async move { source.redrive(redrive).await }).await {
            Ok(moved) => (moved, None),
            Err(Error::RedriveIncomplete { moved, cause, .. }) => (moved, Some(*cause)),
            Err(error) => (0, Some(error)),
        }
    }
}
