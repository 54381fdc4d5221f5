//! Deleting a message, and changing its visibility.

use std::time::Duration;

use futures_util::future::join_all;
use laneq::{Error, LeaseEnd, Queue, Receipt};
use serde::Deserialize;

use super::actions::Operation;
use super::batch::{BatchReply, split_ids};
use super::text::{VISIBILITY_SECONDS, required, seconds};
use super::{Call, Code, Fault, Result, quote};

/// A request, or an entry of a batch, which has an ID in place of the URL.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct DeleteMessage {
    queue_url: Option<String>,
    id: Option<String>,
    receipt_handle: Option<String>,
}

impl DeleteMessage {
    /// Returns the handle's text, and its receipt.
    fn handle(self) -> Result<(String, Receipt)> {
        let text = required("ReceiptHandle", self.receipt_handle)?;
        parse_handle(&text).map(|receipt| (text, receipt))
    }
}

impl Operation for DeleteMessage {
    type Reply = ();

    async fn perform(mut self, call: &Call<'_>) -> Result<()> {
        let queue = call.queue(self.queue_url.take()).await?;
        let (text, receipt) = self.handle()?;
        queue.ack(receipt).await.map_err(|error| refusal(error, &text, Code::InvalidParameterValue))
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct DeleteMessageBatch {
    queue_url: Option<String>,
    entries: Option<Vec<DeleteMessage>>,
}

impl Operation for DeleteMessageBatch {
    type Reply = BatchReply<()>;

    async fn perform(self, call: &Call<'_>) -> Result<Self::Reply> {
        let queue = call.queue(self.queue_url).await?;
        let (ids, entries) = split_ids(self.entries, |entry| &mut entry.id)?;
        let handles = Vec::from_iter(entries.into_iter().map(DeleteMessage::handle));
        let receipts = Vec::from_iter(handles.iter().flatten().map(|(_, receipt)| receipt.clone()));
        let mut acks = queue.ack_batch(receipts).await?.into_iter();
        let results = handles.into_iter().filter_map(|handle| match handle {
            Ok((text, _)) => Some(
                acks.next()?.map_err(|error| refusal(error, &text, Code::ReceiptHandleIsInvalid)),
            ),
            Err(fault) => Some(Err(fault)),
        });
        BatchReply::new(ids, results)
    }
}

/// A request, or an entry of a batch, which has an ID in place of the URL.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ChangeMessageVisibility {
    queue_url: Option<String>,
    id: Option<String>,
    receipt_handle: Option<String>,
    visibility_timeout: Option<i64>,
}

impl ChangeMessageVisibility {
    async fn apply(self, queue: &Queue, expiry_code: Code) -> Result<()> {
        let text = required("ReceiptHandle", self.receipt_handle)?;
        let timeout = seconds("VisibilityTimeout", self.visibility_timeout, VISIBILITY_SECONDS)?;
        let timeout = timeout.ok_or_else(|| Fault::missing("VisibilityTimeout"))?;
        let receipt = parse_handle(&text)?;
        let longest = Duration::from_secs(*VISIBILITY_SECONDS.end());
        let changed = if timeout.is_zero() {
            queue.nack(receipt).await
        } else if queue.broker().monotonic_time()? + timeout <= receipt.received_at() + longest {
            queue.extend(receipt, timeout).await
        } else {
            let reason =
                "Total VisibilityTimeout for the message is beyond the limit [43200 seconds]";
            return Err(Fault::invalid("VisibilityTimeout", timeout.as_secs(), reason));
        };
        changed.map_err(|error| match error {
            Error::LeaseLost { cause: LeaseEnd::Removed, .. } => {
                let reason =
                    "Message does not exist or is not available for visibility timeout change";
                Fault::invalid("ReceiptHandle", quote(&text), reason)
            }
            error => refusal(error, &text, expiry_code),
        })
    }
}

impl Operation for ChangeMessageVisibility {
    type Reply = ();

    async fn perform(mut self, call: &Call<'_>) -> Result<()> {
        let queue = call.queue(self.queue_url.take()).await?;
        self.apply(&queue, Code::InvalidParameterValue).await
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ChangeMessageVisibilityBatch {
    queue_url: Option<String>,
    entries: Option<Vec<ChangeMessageVisibility>>,
}

impl Operation for ChangeMessageVisibilityBatch {
    type Reply = BatchReply<()>;

    async fn perform(self, call: &Call<'_>) -> Result<Self::Reply> {
        let queue = call.queue(self.queue_url).await?;
        let (ids, entries) = split_ids(self.entries, |entry| &mut entry.id)?;
        let calls =
            entries.into_iter().map(|entry| entry.apply(&queue, Code::ReceiptHandleIsInvalid));
        BatchReply::new(ids, join_all(calls).await)
    }
}

/// A handle is a printed receipt. Version 0.1.0 put 11 digits after it, and its stores can hold
/// leases and receive attempts with such handles.
pub(super) fn parse_handle(text: &str) -> Result<Receipt> {
    let without_digits = || text.get(..text.len().saturating_sub(11)).unwrap_or_default().parse();
    text.parse().or_else(|_| without_digits()).map_err(|_| {
        let cause =
            format!("The input receipt handle {} is not a valid receipt handle.", quote(text));
        Code::ReceiptHandleIsInvalid.fault(cause)
    })
}

/// An expired handle gets `expiry_code`.
fn refusal(error: Error, handle: &str, expiry_code: Code) -> Fault {
    match error {
        Error::LeaseLost { .. } => Fault {
            code: expiry_code,
            ..Fault::invalid("ReceiptHandle", quote(handle), "The receipt handle has expired")
        },
        error => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use laneq::{Broker, Message, QueueConfig};

    #[tokio::test]
    async fn a_handle_of_the_first_release_names_the_same_lease() {
        let queue = Broker::memory().create_queue("q", QueueConfig::standard()).await.unwrap();
        queue.send(Message::new("body")).await.unwrap();
        let receipt = queue.receive().await.unwrap().receipt();
        let parsed = ["", "19b6c8a1f00", "19b"]
            .map(|digits| super::parse_handle(&format!("{receipt}{digits}")).ok());
        assert_eq!(parsed, [Some(receipt.clone()), Some(receipt), None]);
    }
}
