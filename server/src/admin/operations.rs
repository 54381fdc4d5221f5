//! From the name of an operation and its JSON to the code that performs it.

use std::time::Duration;

use super::Admin;
use super::api::{self, Code, Operation};
use super::problem::Result;
use crate::background::off_thread;
use crate::budget::{Charge, FREE_BYTES, Reservation};
use crate::request::body;
use crate::sqs::{quote, shorten};
use crate::wire::Limits;

const LIMITS: Limits = Limits { values: api::VALUES, entries: api::BATCH };
/// The most that a value takes once it is decoded, which is a node of a map.
const VALUE_BYTES: usize = 640;

pub(super) trait Perform: Operation<Reply: Send + 'static> + Send + 'static {
    fn perform(self, admin: &Admin) -> impl Future<Output = Result<Self::Reply>> + Send;
}

/// An operation that replies with messages. It runs in the request, because it can wait for room.
pub(super) trait Fetch: Operation<Reply = api::Messages> {
    fn fetch(
        self,
        admin: &Admin,
        reservation: &Reservation,
    ) -> impl Future<Output = Result<Vec<api::Message>>> + Send;
}

/// Refuses a request that would take too much memory once it is decoded.
pub(super) fn admit(request: &[u8], charge: &mut Charge) -> Result<()> {
    let values = LIMITS.measure(request).map_err(|cause| {
        let remedy = if cause.is_data() { "; send fewer at a time" } else { "" };
        Code::Invalid.because(format!("invalid JSON: {cause}{remedy}"))
    })?;
    if request.len() > FREE_BYTES {
        body::count(charge, 2 * request.len() + values * VALUE_BYTES)?;
    }
    Ok(())
}

fn decode<T: Operation>(request: &[u8]) -> Result<T> {
    serde_json::from_slice(request).map_err(|cause| {
        Code::Invalid.because(shorten(&format!("invalid JSON for {}: {cause}", T::NAME)))
    })
}

fn encode(reply: &impl serde::Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(reply).map_err(|cause| Code::Failed.because(cause.to_string()))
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
    pub(super) async fn perform(
        &self,
        name: &str,
        request: &[u8],
        reservation: &Reservation,
    ) -> Result<Vec<u8>> {
        macro_rules! dispatch {
            ($($fetch:ident)*; $($runs:ident: $($operation:ident)*;)*) => {
                match name {
                    $(api::$fetch::NAME => {
                        let fetch = decode::<api::$fetch>(request)?.fetch(self, reservation);
                        encode(&api::Messages { messages: Box::pin(fetch).await? })
                    })*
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
            Receive Peek History;
            InTheRequest: GetReport GetSettings Send Ack Nack;
            OffThread: Groups Backup;
            AsRepair: Create Configure Delete Pause Resume Revoke DeadLetterHead Purge Redrive Replay;
        }
    }

    async fn run<T: Perform>(&self, runs: Runs, request: &[u8]) -> Result<Vec<u8>> {
        let (operation, admin) = (decode::<T>(request)?, self.clone());
        let reply = match runs {
            Runs::InTheRequest => operation.perform(self).await,
            Runs::OffThread => off_thread(async move { operation.perform(&admin).await }).await,
            Runs::AsRepair => off_thread(admin.repair(operation)).await,
        };
        encode(&reply?)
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
