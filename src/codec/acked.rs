//! The value of an `Acked` record: a summary of fixed length, and then a `Message` value.

use bytes::{Buf, BufMut};

use super::message::{get_place, put_place};
use super::{ACKED_SUMMARY_BYTES, Input, get_message, put_message, put_time};
use crate::rules::history::Summary;
use crate::rules::message::MessageHeader;
use crate::types::content::{BodyOnDisk, Content};

const NO_PLACE: BodyOnDisk = BodyOnDisk { queue: 0, sequence: 0, bytes: 0 };

pub(crate) fn put_acked(
    out: &mut Vec<u8>,
    summary: Summary,
    header: MessageHeader<'_>,
    content: &Content,
) {
    put_time(out, summary.acked_at);
    out.put_u128_le(summary.group.into());
    out.put_u32_le(summary.weight);
    put_place(out, content.body_on_disk().unwrap_or(NO_PLACE));
    put_message(out, header, content);
}

/// Reads the summary, for which the first `ACKED_SUMMARY_BYTES` of the value are enough.
pub(crate) fn get_summary(value: &[u8]) -> Option<(Summary, Option<BodyOnDisk>)> {
    let mut input = Input(value.get(..ACKED_SUMMARY_BYTES)?);
    let (acked_at, group) = (input.time()?, input.0.try_get_u128_le().ok()?.into());
    let summary = Summary { acked_at, group, weight: input.u32()? };
    let place = Some(get_place(&mut input)?).filter(|&place| place != NO_PLACE);
    input.end((summary, place))
}

pub(crate) fn get_acked(value: &[u8], sequence: u64) -> Option<(MessageHeader<'_>, Content)> {
    get_message(value.get(ACKED_SUMMARY_BYTES..)?, sequence)
}
