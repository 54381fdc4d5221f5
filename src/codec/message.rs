//! The value of a `Message` record.

use bytes::{Buf, BufMut, Bytes};

use super::options::{get_options, put_options};
use super::{Input, put_id, put_text, put_time};
use crate::limits;
use crate::rules::message::MessageHeader;
use crate::types::attribute::AttributeValue;
use crate::types::content::{BodyOnDisk, Content, StoredDeadLetter};
use crate::types::message::Message;

const HAS_LANE: u8 = 1;
const IS_DEAD_LETTER: u8 = 2;
const BODY_IS_APART: u8 = 4;
const HAS_OPTIONS: u8 = 8;

pub(crate) fn put_message(out: &mut Vec<u8>, header: MessageHeader<'_>, content: &Content) {
    let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
    out.put_u8(
        flag(header.lane.is_some(), HAS_LANE)
            | flag(content.dead_letter().is_some(), IS_DEAD_LETTER)
            | flag(content.body_on_disk().is_some(), BODY_IS_APART)
            | flag(content.options.is_some(), HAS_OPTIONS),
    );
    put_time(out, header.sent_at);
    put_text(out, header.group);
    put_text(out, content.dedup_id().unwrap_or_default());
    out.put_u16_le(content.attributes().count() as u16);
    for (name, value) in content.attributes() {
        put_text(out, name);
        put_attribute(out, value);
    }
    if let Some(lane) = header.lane {
        out.put_u128_le(lane);
    }
    if let Some(letter) = content.dead_letter() {
        put_dead_letter(out, letter);
    }
    content.options.iter().for_each(|options| put_options(out, options));
    match content.body_on_disk() {
        Some(place) => put_place(out, place),
        None => out.put_slice(&content.body),
    }
}

pub(crate) fn get_message(value: &[u8], sequence: u64) -> Option<(MessageHeader<'_>, Content)> {
    let mut input = Input(value);
    let flags = input
        .u8()
        .filter(|flags| flags & !(HAS_LANE | IS_DEAD_LETTER | BODY_IS_APART | HAS_OPTIONS) == 0)?;
    let (sent_at, group) = (input.time()?, input.text(limits::GROUP_BYTES)?);
    let mut message = match input.text(limits::DEDUP_ID_BYTES)? {
        "" => Message::new(Bytes::new()),
        id => Message::new(Bytes::new()).dedup_id(id),
    };
    for _ in 0..input.u16()? {
        let name = input.text(limits::ATTRIBUTE_NAME_BYTES)?;
        message = message.attribute(name, get_attribute(&mut input)?);
    }
    let lane = match flags & HAS_LANE {
        0 if group.is_empty() => return None,
        0 => None,
        _ => Some(input.0.try_get_u128_le().ok()?),
    };
    let mut content = message.content;
    if flags & IS_DEAD_LETTER != 0 {
        content = content.with_dead_letter(Some(get_dead_letter(&mut input)?));
    }
    if flags & HAS_OPTIONS != 0 {
        content.options = Some(get_options(&mut input)?).into();
    }
    if flags & BODY_IS_APART != 0 {
        let place = get_place(&mut input)?;
        content.leave_body_on_disk(input.end(place)?);
    } else {
        content.body = Bytes::copy_from_slice(input.0);
    }
    content.validate(limits::BODY_BYTES).ok()?;
    Some((MessageHeader { sequence, sent_at, group, lane }, content))
}

pub(super) fn put_place(out: &mut Vec<u8>, place: BodyOnDisk) {
    out.put_u32_le(place.queue);
    out.put_u64_le(place.sequence);
    out.put_u32_le(place.bytes);
}

pub(super) fn get_place(input: &mut Input<'_>) -> Option<BodyOnDisk> {
    let place = BodyOnDisk { queue: input.u32()?, sequence: input.u64()?, bytes: input.u32()? };
    (u64::from(place.bytes) <= limits::BODY_BYTES).then_some(place)
}

fn put_attribute(out: &mut Vec<u8>, value: &AttributeValue) {
    let mut put = |tag: u8, bytes: &[u8]| {
        out.put_u8(tag);
        out.put_u32_le(bytes.len() as u32);
        out.put_slice(bytes);
    };
    match value {
        AttributeValue::Text(text) => put(0, text.as_bytes()),
        AttributeValue::Integer(number) => put(1, &number.to_le_bytes()),
        AttributeValue::Float(number) => put(2, &number.to_le_bytes()),
        AttributeValue::Bool(truth) => put(3, &[u8::from(*truth)]),
        AttributeValue::Binary(bytes) => put(4, bytes),
    }
}

fn get_attribute(input: &mut Input<'_>) -> Option<AttributeValue> {
    let (tag, length) = (input.u8()?, input.u32()?);
    Some(match (tag, input.bytes(length as usize)?) {
        (0, text) => str::from_utf8(text).ok()?.into(),
        (1, number) => i64::from_le_bytes(number.try_into().ok()?).into(),
        (2, number) => f64::from_le_bytes(number.try_into().ok()?).into(),
        (3, [truth @ (0 | 1)]) => (*truth == 1).into(),
        (4, bytes) => bytes.to_vec().into(),
        _ => return None,
    })
}

fn put_dead_letter(out: &mut Vec<u8>, letter: &StoredDeadLetter) {
    let StoredDeadLetter { source, receive_count, reason, sent_at, moved_at, id } = letter;
    put_id(out, *id);
    put_text(out, source);
    out.put_u32_le(*receive_count);
    put_time(out, *sent_at);
    put_time(out, *moved_at);
    out.put_u8(reason.is_some().into());
    reason.iter().for_each(|reason| put_text(out, reason));
}

fn get_dead_letter(input: &mut Input<'_>) -> Option<StoredDeadLetter> {
    Some(StoredDeadLetter {
        id: input.id()?,
        source: input.text(limits::QUEUE_NAME_BYTES)?.to_owned(),
        receive_count: input.u32()?,
        sent_at: input.time()?,
        moved_at: input.time()?,
        reason: if input.flag()? {
            Some(input.text(limits::REASON_BYTES)?.to_owned())
        } else {
            None
        },
    })
}
