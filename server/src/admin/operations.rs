//! From the name of an operation and its JSON to the code that performs it.

use std::time::Duration;

use super::Admin;
use super::api::{self, Code, Operation};
use super::problem::Result;
use crate::background::off_thread;
use crate::sqs::quote;

pub(super) trait Perform: Operation<Reply: Send + 'static> + Send + 'static {
    fn perform(self, admin: &Admin) -> impl Future<Output = Result<Self::Reply>> + Send;
}

/// Where an operation runs.
#[derive(Clone, Copy)]
enum Runs {
    /// It can wait, and ends if its client hangs up.
    InTheRequest,
    /// It can visit every group.
    OffThread,
    /// The same, and it goes on if its client hangs up, is logged, and outdates the last report.
    AsRepair,
}

impl Admin {
    pub(super) async fn perform(&self, name: &str, request: &[u8]) -> Result<Vec<u8>> {
        macro_rules! dispatch {
            ($($runs:ident: $($operation:ident)*;)*) => {
                match name {
                    $($(api::$operation::NAME => {
                        Box::pin(self.run::<api::$operation>(Runs::$runs, request)).await
                    })*)*
                    _ => Err(Code::NotFound.because(format!(
                        "there is no operation {}; the server may be older than its client",
                        quote(name)
                    ))),
                }
            };
        }
        dispatch! {
            InTheRequest: GetReport GetSettings Send Receive Ack Nack History;
            OffThread: Groups Peek Backup;
            AsRepair: Create Configure Delete Pause Resume Revoke DeadLetterHead Purge Redrive Replay;
        }
    }

    async fn run<T: Perform>(&self, runs: Runs, request: &[u8]) -> Result<Vec<u8>> {
        let operation: T = serde_json::from_slice(request).map_err(|cause| {
            Code::Invalid.because(format!("invalid JSON for {}: {cause}", T::NAME))
        })?;
        let admin = self.clone();
        let reply = match runs {
            Runs::InTheRequest => operation.perform(self).await,
            Runs::OffThread => off_thread(async move { operation.perform(&admin).await }).await,
            Runs::AsRepair => off_thread(admin.repair(operation)).await,
        };
        serde_json::to_vec(&reply?).map_err(|cause| Code::Failed.because(cause.to_string()))
    }

    async fn repair<T: Perform>(self, operation: T) -> Result<T::Reply> {
        let request = serde_json::to_string(&operation).unwrap_or_default();
        let reply = operation.perform(&self).await;
        self.reports.note_change();
        let outcome = match &reply {
            Ok(reply) => serde_json::to_string(reply).unwrap_or_default(),
            Err(problem) => problem.message.clone(),
        };
        tracing::info!(operation = T::NAME, ?request, ?outcome, "admin");
        reply
    }
}

pub(super) fn seconds(field: &str, seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds).map_err(|_| {
        Code::Invalid
            .because(format!("invalid {field}: {seconds:e}; use 0 or more, up to ten years"))
    })
}

pub(super) fn at_most(field: &str, count: usize, most: usize) -> Result<usize> {
    if (1..=most).contains(&count) {
        return Ok(count);
    }
    Err(Code::Invalid.because(format!("invalid {field}: {count}; use 1 to {most}")))
}
