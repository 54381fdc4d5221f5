//! `SendMessage` and `SendMessageBatch`.

use laneq::{Message, MessageId, QueueConfig, QueueKind, Sent};
use md5::{Digest, Md5};
use serde::{Deserialize, Serialize, Serializer};

use super::actions::Operation;
use super::batch::{BatchReply, split_ids};
use super::message_attributes::{self as attributes, Attributes, TRACE_HEADER};
use super::queue_attributes::max_message_bytes;
use super::text::{
    ALLOWED_CHARACTERS, AsText, DELAY_SECONDS, MESSAGE_BYTES, check_id, first_forbidden, seconds,
};
use super::{Call, Code, Fault, Result, quote};

const TRACE_HEADER_BYTES: usize = 4096;

/// A request, or an entry of a batch, which has an ID in place of the URL.
#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct SendMessage {
    queue_url: Option<String>,
    id: Option<String>,
    message_body: Option<String>,
    delay_seconds: Option<i64>,
    message_attributes: Option<Attributes>,
    message_system_attributes: Option<Attributes>,
    message_deduplication_id: Option<String>,
    message_group_id: Option<String>,
}

/// The digests of this request's message, even if it is a duplicate of another, because SDKs check
/// them.
#[derive(Serialize)]
struct Digests {
    #[serde(rename = "MD5OfMessageBody")]
    body: BodyDigest,
    #[serde(rename = "MD5OfMessageAttributes", skip_serializing_if = "Option::is_none")]
    attributes: Option<String>,
    #[serde(rename = "MD5OfMessageSystemAttributes", skip_serializing_if = "Option::is_none")]
    system_attributes: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Accepted {
    message_id: AsText<MessageId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sequence_number: Option<AsText<u128>>,
    #[serde(flatten)]
    digests: Digests,
}

impl Accepted {
    fn new(sent: Sent, kind: QueueKind, digests: Digests) -> Self {
        let sequence_number =
            (kind == QueueKind::Fifo).then(|| AsText(sequence_number(sent.sequence())));
        Self { message_id: AsText(sent.id()), sequence_number, digests }
    }
}

/// Gives a sequence number 20 digits, as SQS does, so that the numbers also sort as text.
pub(super) fn sequence_number(sequence: u64) -> u128 {
    10_u128.pow(19) + u128::from(sequence)
}

pub(super) struct BodyDigest(u128);

impl BodyDigest {
    pub(super) fn of(body: &str) -> Self {
        Self(u128::from_be_bytes(Md5::digest(body).into()))
    }
}

impl Serialize for BodyDigest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:032x}", self.0))
    }
}

impl Operation for SendMessage {
    type Reply = Accepted;

    async fn perform(mut self, call: &Call<'_>) -> Result<Accepted> {
        let (queue, config) = call.queue_and_config(self.queue_url.take()).await?;
        self.check_has_ids(&config)?;
        let prepared = self.prepare(&config, call);
        let (message, digests) =
            prepared.map_err(|fault| fault.recode(Code::EmptyValue, Code::MissingParameter))?;
        let sent = queue.send(message).await.map_err(laneq::Error::from)?;
        Ok(Accepted::new(sent, queue.kind(), digests))
    }
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct SendMessageBatch {
    queue_url: Option<String>,
    entries: Option<Vec<SendMessage>>,
}

impl Operation for SendMessageBatch {
    type Reply = BatchReply<Accepted>;

    async fn perform(self, call: &Call<'_>) -> Result<Self::Reply> {
        let (queue, config) = call.queue_and_config(self.queue_url).await?;
        let (ids, entries) = split_ids(self.entries, |entry| &mut entry.id)?;
        let size: u64 = entries.iter().map(SendMessage::size).sum();
        if size > MESSAGE_BYTES {
            return Err(Code::BatchRequestTooLong.fault(format!(
                "Batch requests cannot be longer than {MESSAGE_BYTES} bytes. You have sent {size} bytes."
            )));
        }
        let have_ids = entries.iter().try_for_each(|entry| entry.check_has_ids(&config));
        have_ids
            .map_err(|fault| fault.recode(Code::MissingParameter, Code::InvalidParameterValue))?;

        let mut messages = Vec::with_capacity(entries.len());
        let checks = Vec::from_iter(entries.into_iter().map(|entry| {
            let (message, digests) = entry.prepare(&config, call)?;
            messages.push(message);
            Ok(digests)
        }));
        let mut sent = queue.send_batch(messages).await?.into_iter();
        let results = checks.into_iter().filter_map(|check: Result<Digests>| match check {
            Ok(digests) => Some(match sent.next()? {
                Ok(sent) => Ok(Accepted::new(sent, queue.kind(), digests)),
                Err(refused) => Err(laneq::Error::from(refused).into()),
            }),
            Err(fault) => Some(Err(fault)),
        });
        BatchReply::new(ids, results)
    }
}

impl SendMessage {
    fn size(&self) -> u64 {
        let attributes = self.message_attributes.as_ref().map_or(0, attributes::size);
        (self.message_body.as_ref().map_or(0, String::len) + attributes) as u64
    }

    /// Checks that a FIFO message has its group and deduplication IDs. In a batch, a missing ID
    /// fails the whole call.
    fn check_has_ids(&self, config: &QueueConfig) -> Result<()> {
        if config.kind() != QueueKind::Fifo {
            return Ok(());
        }
        self.message_group_id.as_ref().ok_or_else(|| Fault::missing("MessageGroupId"))?;
        if self.message_deduplication_id.is_none() && !config.get_content_dedup() {
            return Err(Code::InvalidParameterValue.fault(
                "The queue should either have ContentBasedDeduplication enabled or \
                 MessageDeduplicationId provided explicitly.",
            ));
        }
        Ok(())
    }

    fn prepare(self, config: &QueueConfig, call: &Call<'_>) -> Result<(Message, Digests)> {
        let (is_fifo, size) = (config.kind() == QueueKind::Fifo, self.size());
        let body = self.message_body.unwrap_or_default();
        check_body(&body, size, max_message_bytes(config))?;
        let user = self.message_attributes.unwrap_or_default();
        let system = self.message_system_attributes.unwrap_or_default();
        let digests = Digests {
            body: BodyDigest::of(&body),
            attributes: attributes::digest(&user),
            system_attributes: attributes::digest(&system),
        };
        let dedup_id = match self.message_deduplication_id {
            Some(id) if !is_fifo => return Err(wrong_kind("MessageDeduplicationId", quote(&id))),
            Some(id) => Some(check_id("MessageDeduplicationId", &id).map(|()| id)?),
            None => is_fifo.then(|| config.get_content_hash().dedup_id(body.as_bytes())),
        };

        let mut message = attributes::attach(Message::new(body), &user)?;
        if let Some(id) = dedup_id {
            message = message.dedup_id(id);
        }
        if let Some(group) = self.message_group_id {
            check_id("MessageGroupId", &group)?;
            message = message.group(group);
        }
        match seconds("DelaySeconds", self.delay_seconds, DELAY_SECONDS)? {
            Some(delay) if !is_fifo => message = message.delay(delay),
            Some(delay) if !delay.is_zero() => {
                return Err(wrong_kind("DelaySeconds", delay.as_secs()));
            }
            _ => {}
        }
        let from_header = call.trace_header.filter(|header| is_trace_header(header));
        if let Some(header) = trace_header(&system)?.or(from_header) {
            message = message.attribute(TRACE_HEADER, header);
        }
        Ok((message, digests))
    }
}

fn check_body(body: &str, size: u64, max_size: u64) -> Result<()> {
    if body.is_empty() {
        return Err(Fault { code: Code::EmptyValue, ..Fault::missing("MessageBody") });
    }
    if size > max_size {
        return Err(Code::InvalidParameterValue.fault(format!(
            "One or more parameters are invalid. Reason: Message must be shorter than {max_size} \
             bytes. With its attributes, this one has {size}."
        )));
    }
    first_forbidden(body).map_or(Ok(()), |character| {
        Err(Code::InvalidMessageContents.fault(format!(
            "Invalid binary character '#x{:X}' was found in the message body, the set of allowed \
             characters is {ALLOWED_CHARACTERS}.",
            u32::from(character)
        )))
    })
}

fn wrong_kind(parameter: &str, value: impl std::fmt::Display) -> Fault {
    Fault::invalid(
        parameter,
        value,
        "The request includes a parameter that is not valid for this queue type",
    )
}

fn is_trace_header(text: &str) -> bool {
    (1..=TRACE_HEADER_BYTES).contains(&text.len()) && first_forbidden(text).is_none()
}

fn trace_header(system: &Attributes) -> Result<Option<&str>> {
    let mut found = None;
    for (name, attribute) in system {
        let is_ours = name == "AWSTraceHeader" && attribute.data_type() == "String";
        found = attribute.string_value.as_deref().filter(|text| is_ours && is_trace_header(text));
        if found.is_none() {
            let reason = format!(
                "Only AWSTraceHeader can be set, to a String of 1 to {TRACE_HEADER_BYTES} bytes"
            );
            return Err(Fault::invalid("MessageSystemAttributes", quote(name), reason));
        }
    }
    Ok(found)
}
