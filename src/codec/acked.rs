//! The value of an `Acked` record: a short summary, and then a `Message` value.

use bytes::{Buf, BufMut};

use super::message::{get_place, put_place};
use super::{Input, get_message, put_id, put_message, put_time};
use crate::rules::history::Summary;
use crate::rules::message::MessageHeader;
use crate::types::content::{BodyOnDisk, Content};
use crate::types::id::MessageId;

const LONGEST_SUMMARY_BYTES: usize = 60;
/// This bit of the weight, which is far lower, says that the summary ends with the message's ID.
const HAS_ID: u32 = 1 << 31;
const NO_PLACE: BodyOnDisk = BodyOnDisk { queue: 0, sequence: 0, bytes: 0 };

pub(crate) struct SavedSummary {
    pub(crate) summary: Summary,
    pub(crate) body: Option<BodyOnDisk>,
    /// The message's ID, if its sequence number does not give it.
    pub(crate) id: Option<MessageId>,
}

pub(crate) fn put_acked(
    out: &mut Vec<u8>,
    summary: Summary,
    header: MessageHeader<'_>,
    content: &Content,
) {
    put_time(out, summary.acked_at);
    out.put_u128_le(summary.group.into());
    out.put_u32_le(summary.weight | content.origin().map_or(0, |_| HAS_ID));
    put_place(out, content.body_on_disk().unwrap_or(NO_PLACE));
    content.origin().into_iter().for_each(|(id, _)| put_id(out, id));
    put_message(out, header, content);
}

/// The start of a value, which is enough for [`get_summary`].
pub(crate) fn summary_part(value: &[u8]) -> &[u8] {
    value.get(..LONGEST_SUMMARY_BYTES).unwrap_or(value)
}

pub(crate) fn get_summary(value: &[u8]) -> Option<SavedSummary> {
    take_summary(&mut Input(value))
}

fn take_summary(input: &mut Input<'_>) -> Option<SavedSummary> {
    let (acked_at, group) = (input.time()?, input.0.try_get_u128_le().ok()?.into());
    let (weight, body) = (input.u32()?, Some(get_place(input)?).filter(|&place| place != NO_PLACE));
    let id = if weight & HAS_ID == 0 { None } else { Some(input.id()?) };
    Some(SavedSummary { summary: Summary { acked_at, group, weight: weight & !HAS_ID }, body, id })
}

pub(crate) fn get_acked(value: &[u8], sequence: u64) -> Option<(MessageHeader<'_>, Content)> {
    let mut input = Input(value);
    take_summary(&mut input).and_then(|_| get_message(input.0, sequence))
}
