//! The options of a message, which are part of its `Message` value.

use bytes::BufMut;

use super::queue::{get_duration, put_duration};
use super::{Input, put_id, put_text, put_time};
use crate::limits;
use crate::sys::time::Time;
use crate::types::content::Name;
use crate::types::options::Options;

const HAS_TENANT: u8 = 1;
const IS_SCHEDULED: u8 = 2;
const EXPIRES: u8 = 4;
const SUPERSEDES: u8 = 8;
const HAS_JOINED: u8 = 16;

pub(crate) fn put_options(out: &mut Vec<u8>, options: &Options) {
    let Options { tenant, enqueue_at, expires_after, supersedes, sent_as } = options;
    let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
    out.put_u8(
        flag(tenant.is_some(), HAS_TENANT)
            | flag(enqueue_at.is_some(), IS_SCHEDULED)
            | flag(expires_after.is_some(), EXPIRES)
            | flag(*supersedes, SUPERSEDES)
            | flag(sent_as.is_some(), HAS_JOINED),
    );
    tenant.iter().for_each(|tenant| put_text(out, tenant.as_str()));
    enqueue_at.iter().for_each(|&time| put_time(out, Time::from_system(time)));
    expires_after.iter().for_each(|&length| put_duration(out, Some(length)));
    sent_as.iter().for_each(|&id| put_id(out, id));
}

/// Takes options off the front of `bytes`.
#[cfg(feature = "postgres")]
pub(crate) fn take_options(bytes: &mut &[u8]) -> Option<Options> {
    let mut input = Input(bytes);
    get_options(&mut input).inspect(|_| *bytes = input.0)
}

pub(super) fn get_options(input: &mut Input<'_>) -> Option<Options> {
    let flags = input.u8().filter(|&flags| flags < 2 * HAS_JOINED)?;
    let has = |bit: u8| flags & bit != 0;
    Some(Options {
        tenant: if has(HAS_TENANT) {
            Some(Name::new(input.text(limits::TENANT_BYTES)?))
        } else {
            None
        },
        enqueue_at: if has(IS_SCHEDULED) { Some(input.time()?.to_system()) } else { None },
        expires_after: if has(EXPIRES) { Some(get_duration(input)??) } else { None },
        supersedes: has(SUPERSEDES),
        sent_as: if has(HAS_JOINED) { Some(input.id()?) } else { None },
    })
}
