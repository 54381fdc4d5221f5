//! The value of a `State` record.

use bytes::BufMut;

use super::{Input, put_one_of, put_text, put_time};
use crate::atomic::{LeaseState, SavedLease};
use crate::kinds::HoldReason;
use crate::limits;
use crate::rules::message::{DeliveryState, FailureReason};

/// A message in a final state has no record.
const STATES: [LeaseState; 5] = [
    LeaseState::Fresh,
    LeaseState::Waiting,
    LeaseState::Leased,
    LeaseState::Expired,
    LeaseState::Rejected,
];

const HOLDS: [Option<HoldReason>; 6] = [
    None,
    Some(HoldReason::Poison),
    Some(HoldReason::DeadLetterQueueFull),
    Some(HoldReason::DeadLetterQueueGone),
    Some(HoldReason::BodyDamaged),
    Some(HoldReason::ReadFailed),
];

pub(crate) fn put_state(out: &mut Vec<u8>, delivery_state: &DeliveryState) {
    let SavedLease { state, time, counts, receive_count, epoch } = delivery_state.lease;
    put_one_of(out, &STATES, state);
    put_time(out, time);
    out.put_u8(counts.into());
    out.put_u32_le(receive_count);
    out.put_u32_le(epoch);
    out.put_u32_le(delivery_state.earlier_attempts);
    put_time(out, delivery_state.first_received_at);
    put_time(out, delivery_state.last_received_at);
    put_one_of(out, &HOLDS, delivery_state.hold);
    match &delivery_state.failure {
        None => out.put_u8(0),
        Some(FailureReason::LeaseExpired { receive_count, deadline }) => {
            out.put_u8(1);
            out.put_u32_le(*receive_count);
            put_time(out, *deadline);
        }
        Some(FailureReason::Nacked(reason)) => {
            out.put_u8(2);
            put_text(out, reason);
        }
        Some(FailureReason::Interrupted) => out.put_u8(3),
    }
}

pub(crate) fn get_state(value: &[u8]) -> Option<DeliveryState> {
    let mut input = Input(value);
    let delivery_state = DeliveryState {
        lease: SavedLease {
            state: input.one_of(&STATES)?,
            time: input.time()?,
            counts: input.flag()?,
            receive_count: input.u32()?,
            epoch: input.u32()?,
        },
        earlier_attempts: input.u32()?,
        first_received_at: input.time()?,
        last_received_at: input.time()?,
        hold: input.one_of(&HOLDS)?,
        failure: match input.u8()? {
            0 => None,
            1 => Some(FailureReason::LeaseExpired {
                receive_count: input.u32()?,
                deadline: input.time()?,
            }),
            2 => Some(FailureReason::Nacked(input.text(limits::REASON_BYTES)?.into())),
            3 => Some(FailureReason::Interrupted),
            _ => return None,
        },
    };
    input.end(delivery_state)
}
