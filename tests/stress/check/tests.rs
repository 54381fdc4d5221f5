//! The checker itself: a good history passes, and each way of spoiling it is caught.

use std::time::Duration;

use laneq::Totals;

use crate::history::*;

const LANE: Lane = Lane { queue: 0, group: 0 };
const NACK: Action = Action::Nack { delay: Duration::ZERO, counted: true };

/// A stamp is also a time, in milliseconds.
fn at(stamp: u64) -> Call {
    let moment = |stamp| Moment { stamp, time: Duration::from_millis(stamp) };
    Call { invoked: moment(stamp), returned: moment(stamp + 1) }
}

fn send(stamp: u64, token: u64, key: u64, outcome: Outcome) -> Send {
    Send { call: at(stamp), lane: LANE, key: Some(key), token, outcome }
}

/// A lease of 50 ms on the message whose token and sequence number are `token`.
fn lease(stamp: u64, token: u64, receive_count: u32, action: Action) -> Lease {
    let settles = vec![Settle { call: at(stamp + 10), action, by_receipt: false, succeeded: true }];
    let (call, length) = (at(stamp), Duration::from_millis(50));
    Lease { call, index: 0, lane: LANE, token, sequence: token, receive_count, length, settles }
}

/// Two messages and a retry. The first is nacked once.
fn good() -> (History, Vec<Totals>) {
    let sends = vec![
        send(10, 1, 1, Outcome::Original(1)),
        send(20, 9, 1, Outcome::Duplicate(1)),
        send(30, 2, 2, Outcome::Original(2)),
    ];
    let leases =
        vec![lease(100, 1, 1, NACK), lease(120, 1, 2, Action::Ack), lease(140, 2, 1, Action::Ack)];
    let mut totals = Totals::default();
    (totals.sent, totals.duplicates, totals.acked) = (2, 1, 2);
    (totals.received, totals.redelivered) = (3, 1);
    (History { sends, leases, ..History::default() }, vec![totals])
}

#[track_caller]
fn assert_caught(expected: &str, spoil: impl FnOnce(&mut History)) {
    let (mut history, totals) = good();
    spoil(&mut history);
    let violation = super::history(&history, &totals).unwrap_err();
    assert!(violation.starts_with(expected), "{violation}");
}

#[test]
fn a_good_history_passes() {
    let (history, totals) = good();
    assert_eq!(super::history(&history, &totals), Ok(()));
}

#[test]
fn a_leading_run_passes_only_in_order() {
    let into_run = |history: &mut History, indices: [usize; 2]| {
        history.leases[2].call = history.leases[1].call;
        [history.leases[1].index, history.leases[2].index] = indices;
    };
    let (mut history, totals) = good();
    into_run(&mut history, [0, 1]);
    assert_eq!(super::history(&history, &totals), Ok(()));
    assert_caught("reordered", |history| into_run(history, [1, 0]));
}

#[test]
fn a_lost_message_is_caught() {
    assert_caught("lost", |history| history.leases.truncate(2));
    assert_caught("lost", |history| history.leases[2].settles.clear());
}

#[test]
fn a_doubled_message_is_caught() {
    assert_caught("doubled", |history| history.leases.push(lease(160, 2, 2, Action::Ack)));
    assert_caught("receive counts", |history| history.leases.push(lease(160, 2, 1, Action::Ack)));
}

#[test]
fn an_invented_message_is_caught() {
    assert_caught("invented", |history| history.leases.push(lease(160, 9, 1, Action::Ack)));
    assert_caught("invented", |history| history.sends[2].outcome = Outcome::Cancelled);
    assert_caught("not delivered as sent", |history| history.leases[2].lane.group = 1);
}

#[test]
fn reordering_is_caught() {
    assert_caught("reordered", |history| history.leases[2] = lease(50, 2, 1, Action::Ack));
    assert_caught("sends were reordered", |history| history.sends[2].call = at(5));
}

#[test]
fn a_message_that_overtakes_an_original_after_its_duplicate_returned_is_caught() {
    assert_caught("sends were reordered", |history| {
        history.sends[0].call.returned = at(40).returned;
        history.sends[0].outcome = Outcome::Original(3);
        history.sends[1].outcome = Outcome::Duplicate(3);
    });
}

#[test]
fn two_leases_at_a_time_are_caught() {
    assert_caught("two leases", |history| history.leases[1].call = at(105));
    assert_caught("two leases", |history| history.leases[0].settles.clear());
    assert_caught("reordered, or two leases", |history| history.leases[2].call = at(125));
}

#[test]
fn a_wrong_answer_to_a_settlement_is_caught() {
    assert_caught("a live lease", |history| history.leases[0].settles[0].succeeded = false);
    assert_caught("a lease was settled after", |history| {
        history.leases[2].settles[0].call = at(200)
    });
}

#[test]
fn faults_of_deduplication_are_caught() {
    assert_caught("two originals", |history| history.sends[2].key = Some(1));
    assert_caught("a duplicate without", |history| history.sends[0].outcome = Outcome::Full);
    assert_caught("a duplicate without", |history| {
        history.sends[1].outcome = Outcome::Duplicate(2)
    });
    assert_caught("a duplicate was made", |history| history.sends[1].outcome = Outcome::Full);
}

#[test]
fn a_delivery_during_a_pause_is_caught() {
    let pause = Pause { from: 135, until: 145, queue: 0, group: Some(0) };
    assert_caught("delivered while paused", |history| history.pauses.push(pause));
}

#[test]
fn an_early_dead_letter_is_caught() {
    assert_caught("moved without cause", |history| history.leases[1].lane.queue = 1);
}

#[test]
fn a_nack_delay_that_is_cut_short_is_caught() {
    let nack = Action::Nack { delay: Duration::from_millis(20), counted: true };
    assert_caught("two leases at a time, or back too soon", |history| {
        history.leases[0].settles[0].action = nack;
    });
}

#[test]
fn dead_letters_pass_only_in_order() {
    let check = |arrivals: [u64; 2]| {
        let (mut history, _) = good();
        history.leases.clear();
        for (token, sequence) in [1, 2].into_iter().zip(arrivals) {
            let failures = [1, 2].map(|n| lease(token * 100 + u64::from(n) * 20, token, n, NACK));
            let moved = lease(300 + sequence * 20, token, 3, Action::Ack);
            history.leases.extend(failures);
            history.leases.push(Lease { lane: Lane { queue: 1, ..LANE }, sequence, ..moved });
        }
        let [mut from, mut to] = [Totals::default(), Totals::default()];
        (from.sent, from.duplicates, from.dead_lettered) = (2, 1, 2);
        (from.received, from.redelivered) = (4, 2);
        (to.sent, to.received, to.acked) = (2, 2, 2);
        super::history(&history, &[from, to])
    };
    assert_eq!(check([1, 2]), Ok(()));
    assert!(check([2, 1]).unwrap_err().starts_with("dead letters were reordered"));
}

#[test]
fn totals_that_disagree_are_caught() {
    assert_caught("the totals", |history| history.empty_receives[0] += 1);
}

#[test]
fn an_abandoned_send_is_checked_as_an_original_if_it_arrived() {
    let (mut history, totals) = good();
    history.sends.iter_mut().for_each(|send| send.outcome = Outcome::Abandoned);
    history.accept_abandoned_sends_that_arrived();
    assert_eq!(super::history(&history, &totals), Ok(()));
    assert_caught("two originals", |history| {
        history.sends[1].outcome = Outcome::Abandoned;
        history.leases.push(lease(160, 9, 1, Action::Ack));
        history.accept_abandoned_sends_that_arrived();
    });
}

#[test]
fn a_receive_count_may_skip_only_if_leases_can_end_unseen_and_the_totals_have_them() {
    let skip = |history: &mut History, allowed| {
        history.leases[2].receive_count = 2;
        history.leases_can_end_unseen = allowed;
    };
    assert_caught("receive counts", |history| skip(history, false));
    assert_caught("the totals", |history| skip(history, true));
    let (mut history, mut totals) = good();
    skip(&mut history, true);
    (totals[0].received, totals[0].redelivered, totals[0].leases_expired) = (4, 2, 1);
    assert_eq!(super::history(&history, &totals), Ok(()));
}
