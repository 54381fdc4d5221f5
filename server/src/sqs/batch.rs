//! What the three batch actions share.

use serde::Serialize;

use super::text::is_name;
use super::{Code, Result, quote};

const ENTRIES: usize = 10;

/// Takes the ID out of each entry. A fault here fails the whole call.
pub(super) fn split_ids<E>(
    entries: Option<Vec<E>>,
    id_of: impl Fn(&mut E) -> &mut Option<String>,
) -> Result<(Vec<String>, Vec<E>)> {
    let mut entries = entries.unwrap_or_default();
    let count = entries.len();
    if count == 0 {
        return Err(
            Code::EmptyBatchRequest.fault("There should be at least one entry in the request.")
        );
    }
    if count > ENTRIES {
        return Err(Code::TooManyEntriesInBatchRequest.fault(format!(
            "Maximum number of entries per request are {ENTRIES}. You have sent {count}."
        )));
    }
    let mut ids = Vec::with_capacity(count);
    for id in entries.iter_mut().map(|entry| id_of(entry).take().unwrap_or_default()) {
        if !is_name(&id) {
            return Err(Code::InvalidBatchEntryId.fault(format!(
                "A batch entry id can only contain alphanumeric characters, hyphens and \
                 underscores, and be 1 to 80 in length. {} does not.",
                quote(&id)
            )));
        }
        if ids.contains(&id) {
            return Err(Code::BatchEntryIdsNotDistinct.fault(format!("Id {id} repeated.")));
        }
        ids.push(id);
    }
    Ok((ids, entries))
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct BatchReply<T> {
    successful: Vec<Success<T>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    failed: Vec<Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Success<T> {
    id: String,
    #[serde(flatten)]
    reply: T,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct Failure {
    id: String,
    sender_fault: bool,
    code: String,
    message: String,
}

impl<T> BatchReply<T> {
    /// Pairs IDs with results. A server error or a deleted queue fails the whole call, and not one
    /// entry.
    pub(super) fn new(
        ids: Vec<String>,
        results: impl IntoIterator<Item = Result<T>>,
    ) -> Result<Self> {
        let mut batch = Self { successful: Vec::with_capacity(ids.len()), failed: Vec::new() };
        for (id, result) in ids.into_iter().zip(results) {
            match result {
                Ok(reply) => batch.successful.push(Success { id, reply }),
                Err(fault) if fault.code == Code::QueueDoesNotExist || !fault.code.is_senders() => {
                    return Err(fault);
                }
                Err(fault) => batch.failed.push(Failure {
                    id,
                    // A full queue is worth a retry.
                    sender_fault: fault.code != Code::OverLimit,
                    code: fault.code.query_code(),
                    message: fault.message,
                }),
            }
        }
        Ok(batch)
    }
}
