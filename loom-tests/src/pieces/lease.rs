//! The lease word.

use std::rc::Rc;

use crate::atomic::{Lease, LeaseState};
use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race, race3};
use crate::sys::sizes::GENERATION_BITS;
use crate::sys::sync::AtomicU32;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::time::{Millis, Time};
use crate::types::settlement::Settlement;

const IN_TIME: Time = Time::from_millis(9);
const DEADLINE: Time = Time::from_millis(10);
const LATER: Time = Time::from_millis(20);
const NACK: Settlement = Settlement::Nack { delay: Millis::ZERO, counted: true, reason: None };

fn leased() -> Rc<Lease> {
    let lease = Lease::new(None, 0);
    assert_eq!(lease.grant(DEADLINE, false), 1);
    Rc::new(lease)
}

#[test]
fn ack_against_expiry_against_extend() {
    explore(Exhaustive, [(true, false, false), (true, false, true), (false, true, false)], || {
        let lease = leased();
        let (acked, expired, extended) = race3(
            &lease,
            |lease| lease.settle(1, IN_TIME, &Settlement::Ack).is_ok(),
            |lease| lease.expire(DEADLINE).is_ok(),
            |lease| {
                lease
                    .settle(
                        1,
                        IN_TIME,
                        &Settlement::Extend(Millis::from_millis(LATER.millis() - IN_TIME.millis())),
                    )
                    .is_ok()
            },
        );
        let state = if acked { LeaseState::Acked } else { LeaseState::Expired };
        assert_eq!(lease.load().state(), state);
        (acked, expired, extended)
    });
}

#[test]
fn one_of_ack_and_remove_accounts_for_the_message() {
    explore(Exhaustive, [(true, false, false), (false, true, false), (false, true, true)], || {
        race3(
            &leased(),
            |lease| lease.settle(1, IN_TIME, &Settlement::Ack).is_ok(),
            |lease| lease.remove().is_some(),
            |lease| lease.settle(1, IN_TIME, &NACK).is_ok(),
        )
    });
}

#[test]
fn starting_to_count_undoes_no_nack() {
    explore(Exhaustive, [false, true], || {
        let lease = leased();
        race(
            &lease,
            |lease| lease.start_counting(),
            |lease| lease.settle(1, IN_TIME, &NACK).unwrap(),
        );
        assert_eq!(lease.load().state(), LeaseState::Waiting);
        lease.load().counts()
    });
}

#[test]
fn a_wrapped_generation_revives_no_lease() {
    explore(Exhaustive, [LeaseState::Waiting as u8, LeaseState::Leased as u8], || {
        // The next receive has the generation of the first.
        let lease = Rc::new(Lease::new(Some(Time::ZERO), 1 << GENERATION_BITS));
        let (_, found) = race(
            &lease,
            |lease| lease.grant(DEADLINE, true),
            |lease| lease.settle(1, IN_TIME, &Settlement::Ack).unwrap_err(),
        );
        assert!(lease.load().is_leased());
        found.state() as u8
    });
}

#[test]
fn a_grant_publishes_its_receive_count() {
    explore(Exhaustive, [None, Some(1)], || {
        let (_, count) = race(
            &Rc::new(Lease::new(None, 0)),
            |lease| lease.grant(DEADLINE, true),
            |lease| lease.load().is_leased().then(|| lease.receive_count()),
        );
        count
    });
}

#[test]
fn an_ack_publishes_the_work_before_it() {
    explore(Exhaustive, [None, Some(1)], || {
        let (_, work) = race(
            &(leased(), Rc::new(AtomicU32::new(0))),
            |(lease, work)| {
                work.store(1, Relaxed);
                lease.settle(1, IN_TIME, &Settlement::Ack).unwrap()
            },
            |(lease, work)| lease.load().is_final().then(|| work.load(Relaxed)),
        );
        work
    });
}
