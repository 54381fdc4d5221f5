//! The values of records, as `docs/internals/format.md` gives them. Numbers are little-endian.
//!
//! Each `get` returns `None` for bytes that no `put` would have written.

mod acked;
mod delivery_state;
mod facts;
mod message;
mod queue;

use bytes::{Buf, BufMut};

pub(crate) use self::acked::get_summary;
pub(crate) use self::acked::{get_acked, put_acked};
pub(crate) use self::delivery_state::{get_state, put_state};
pub(crate) use self::facts::{get_claim, get_fact_store, put_claim, put_fact_store};
pub(crate) use self::message::{get_message, put_message};
pub(crate) use self::queue::{Identity, SavedQueue, get_queue, put_queue};
use crate::kinds::QueueKind;
use crate::limits;
use crate::sys::time::Time;

/// The length of the summary that begins the value of an `Acked` record.
pub(crate) const ACKED_SUMMARY_BYTES: usize = 44;
pub(crate) const UNREADABLE: &str = "a record passes its checksum but makes no sense";

pub(crate) fn put_order(out: &mut Vec<u8>, heads: &[u64]) {
    heads.iter().for_each(|&head| out.put_u64_le(head));
}

pub(crate) fn get_order(value: &[u8]) -> Vec<u64> {
    value.as_chunks().0.iter().map(|&head| u64::from_le_bytes(head)).collect()
}

pub(crate) fn get_paused_group(value: &[u8], kind: QueueKind) -> Option<&str> {
    let is_possible = kind == QueueKind::Fifo && (1..=limits::GROUP_BYTES).contains(&value.len());
    str::from_utf8(value).ok().filter(|_| is_possible)
}

/// The value of a `Purge` record.
pub(crate) struct SavedPurge<'a> {
    /// The last sequence number that the purge covers.
    pub(crate) through: u64,
    pub(crate) group: Option<&'a str>,
    /// The queue goes too, with its history.
    pub(crate) deletes: bool,
}

pub(crate) fn put_purge(out: &mut Vec<u8>, purge: &SavedPurge<'_>) {
    out.put_u64_le(purge.through);
    out.put_u8(purge.deletes.into());
    put_text(out, purge.group.unwrap_or_default());
}

pub(crate) fn get_purge(value: &[u8]) -> Option<SavedPurge<'_>> {
    let mut input = Input(value);
    let (through, deletes) = (input.u64()?, input.flag()?);
    let group = Some(input.text(limits::GROUP_BYTES)?).filter(|group| !group.is_empty());
    input.end(SavedPurge { through, group, deletes })
}

/// Writes a name or a reason, whose limits are far below 64 KiB.
fn put_text(out: &mut Vec<u8>, text: &str) {
    out.put_u16_le(text.len() as u16);
    out.put_slice(text.as_bytes());
}

fn put_time(out: &mut Vec<u8>, time: Time) {
    out.put_u64_le(time.micros());
}

/// The bytes of a value that have not been read yet.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn u8(&mut self) -> Option<u8> {
        self.0.try_get_u8().ok()
    }

    fn u16(&mut self) -> Option<u16> {
        self.0.try_get_u16_le().ok()
    }

    fn u32(&mut self) -> Option<u32> {
        self.0.try_get_u32_le().ok()
    }

    fn u64(&mut self) -> Option<u64> {
        self.0.try_get_u64_le().ok()
    }

    fn flag(&mut self) -> Option<bool> {
        self.one_of(&[false, true])
    }

    /// Reads a byte that is an index into `choices`.
    fn one_of<T: Copy>(&mut self, choices: &[T]) -> Option<T> {
        choices.get(usize::from(self.u8()?)).copied()
    }

    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn text(&mut self, max_bytes: usize) -> Option<&'a str> {
        let length = Some(self.u16()?.into()).filter(|&length| length <= max_bytes)?;
        str::from_utf8(self.bytes(length)?).ok()
    }

    fn time(&mut self) -> Option<Time> {
        Some(Time::from_micros(self.u64()?)).filter(|&time| time <= Time::NEVER)
    }

    /// Returns `value` if nothing is left over.
    fn end<T>(self, value: T) -> Option<T> {
        self.0.is_empty().then_some(value)
    }
}

/// Undoes [`Input::one_of`]. A value that is not among the choices is written as a byte that no
/// reader accepts.
fn put_one_of<T: PartialEq>(out: &mut Vec<u8>, choices: &[T], value: T) {
    let index = choices.iter().position(|choice| *choice == value);
    debug_assert!(index.is_some(), "the format has no code for this value");
    out.put_u8(index.map_or(u8::MAX, |index| index as u8));
}
