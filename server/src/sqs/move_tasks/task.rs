//! A move task as it is stored, in a label of its source queue, and the handle that names it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use laneq::{Broker, QueueConfig};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::sqs::{Fault, Result, epoch_millis, quote, random_uuid};

const LABEL: &str = "sqs.move-tasks";
pub(super) const KEPT: usize = 10;

#[derive(Clone, Deserialize, Serialize)]
pub(in crate::sqs) struct Task {
    pub(super) id: String,
    pub(super) status: Status,
    pub(super) started_millis: u64,
    /// The start on the broker's monotonic clock. A task from store format 1 lacks it, because the
    /// two clocks were then the same.
    pub(super) started_monotonic: Option<u64>,
    pub(super) moved: u64,
    pub(super) to_move: u64,
    /// The library's name for the destination queue.
    pub(super) destination: Option<String>,
    /// The most messages to move in a second.
    pub(super) rate: Option<u64>,
    pub(super) failure: Option<String>,
}

/// A cancellation takes effect before its reply, so no task is ever `CANCELLING`.
#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub(super) enum Status {
    Running,
    Completed,
    Cancelled,
    Failed,
}

impl Task {
    pub(super) fn new(
        broker: &Broker,
        to_move: u64,
        destination: Option<String>,
        rate: Option<u64>,
    ) -> Result<Self> {
        Ok(Self {
            id: random_uuid(),
            status: Status::Running,
            started_millis: epoch_millis(broker.now()?),
            started_monotonic: Some(broker.monotonic_time()?.as_millis() as u64),
            moved: 0,
            to_move,
            destination,
            rate,
            failure: None,
        })
    }

    /// `now` is on the broker's monotonic clock.
    pub(super) fn age(&self, now: Duration) -> Duration {
        let started = self.started_monotonic.unwrap_or(self.started_millis);
        now.saturating_sub(Duration::from_millis(started))
    }

    /// Returns the stored tasks, the newest first.
    pub(super) fn all(config: &QueueConfig) -> Vec<Self> {
        config.get_label(LABEL).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub(super) fn running(config: &QueueConfig) -> Option<Self> {
        Self::all(config).into_iter().next().filter(|task| task.status == Status::Running)
    }

    pub(super) fn find(config: &QueueConfig, id: &str) -> Option<Self> {
        Self::all(config).into_iter().find(|task| task.id == id)
    }

    /// A task that was cancelled during its step stays so, and gets only the new count.
    pub(super) fn progress_saved_in(&self, config: QueueConfig) -> QueueConfig {
        match Self::find(&config, &self.id) {
            Some(stored) if stored.status == Status::Running => self.saved_in(config),
            Some(stored) => Self { moved: self.moved, ..stored }.saved_in(config),
            None => config,
        }
    }

    /// A new task comes first, and one that is stored already keeps its place.
    pub(super) fn saved_in(&self, config: QueueConfig) -> QueueConfig {
        let mut tasks = Self::all(&config);
        match tasks.iter_mut().find(|task| task.id == self.id) {
            Some(stored) => stored.clone_from(self),
            None => tasks.insert(0, self.clone()),
        }
        tasks.truncate(KEPT);
        config.label(LABEL, json!(tasks).to_string())
    }
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskHandle {
    pub(super) task_id: String,
    pub(super) source_arn: String,
}

impl fmt::Display for TaskHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&STANDARD.encode(json!(self).to_string()))
    }
}

impl FromStr for TaskHandle {
    type Err = Fault;

    fn from_str(text: &str) -> Result<Self> {
        let handle = STANDARD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
        handle.ok_or_else(|| {
            Fault::invalid("TaskHandle", quote(text), "Pass the handle of a task unchanged")
        })
    }
}
