//! A message without its content: all that the rules of its group need.

use bytes::{Buf, BufMut};

use crate::codec;
use crate::kinds::HoldReason;
use crate::rules::message::{Node, Stored};
use crate::sys::time::Time;
use crate::types::id::MessageId;

/// The ID and the receive count that a dead letter came with.
pub(crate) type Origin = Option<(MessageId, u32)>;

impl crate::rules::message::Carried for Origin {
    fn origin(&self) -> Origin {
        *self
    }
}

pub(crate) type Entry = Node<Origin>;

/// Appends an entry to `out`. Only a head has its group's `hold`. The query in `most_stuck` depends
/// on the offset of the lease state.
pub(super) fn put_entry(out: &mut Vec<u8>, entry: &Stored<Origin>, hold: Option<HoldReason>) {
    out.put_u64_le(entry.sequence);
    out.put_u64_le(entry.sent_at.micros());
    out.put_u32_le(entry.weight);
    out.put_u8(entry.payload.is_some().into());
    if let Some((id, receive_count)) = entry.payload {
        let (queue, sequence) = id.parts();
        out.put_u64_le(queue);
        out.put_u64_le(sequence);
        out.put_u32_le(receive_count);
    }
    let mut state = Vec::new();
    codec::put_state(&mut state, &entry.delivery_state(hold));
    out.put_u16_le(state.len() as u16);
    out.put_slice(&state);
}

pub(crate) fn get_entry(input: &mut &[u8]) -> Option<(Entry, Option<HoldReason>)> {
    let sequence = input.try_get_u64_le().ok()?;
    let sent_at = Time::from_micros(input.try_get_u64_le().ok()?).min(Time::CLOCK_MAX);
    let weight = input.try_get_u32_le().ok()?;
    let origin = match input.try_get_u8().ok()? {
        0 => None,
        _ => {
            let id = MessageId::new(input.try_get_u64_le().ok()?, input.try_get_u64_le().ok()?);
            Some((id, input.try_get_u32_le().ok()?))
        }
    };
    let length = input.try_get_u16_le().ok()?;
    let state = codec::get_state(input.split_off(..usize::from(length))?)?;
    let hold = state.hold;
    let mut entry = Stored::with_state(sent_at, weight, state, origin);
    entry.sequence = sequence;
    Some((entry.shareable(), hold))
}
