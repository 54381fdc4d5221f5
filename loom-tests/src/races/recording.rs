//! The order in which a store hears of changes. Every prefix of it must be a state that makes
//! sense.

use crate::explore::Bound::Preemptions;
use crate::explore::{explore, race};
use crate::harness::Settled::{Done, Expired, Removed as Gone};
use crate::harness::{LEASE, Queue, fifo};
use crate::notebook::Note::{
    Added, Begin, Changed, End, PurgeBegan, PurgeEnded, Received, Removed,
};
use crate::notebook::Notebook;

fn recorded(numbers: &[u32]) -> (Queue, Notebook) {
    let notebook = Notebook::default();
    let queue = Queue::with_recorder(fifo(), Some(notebook.clone()));
    numbers.iter().for_each(|&number| queue.send("a", number));
    notebook.take();
    (queue, notebook)
}

#[test]
fn a_send_is_recorded_before_its_receive() {
    explore(Preemptions(4), [vec![Added(2)], vec![Added(2), Received(2)]], || {
        let (queue, notebook) = recorded(&[1]);
        // The lane stays, so that the receiver's pass can meet the send.
        assert_eq!(queue.take().ack(), Done);
        notebook.take();
        race(&queue, |queue| queue.send("a", 2), |queue| queue.try_receive().is_some());
        let notes = notebook.take();
        queue.delete();
        notes
    });
}

#[test]
fn a_duplicate_is_answered_after_its_original_is_recorded() {
    explore(Preemptions(4), [true, false], || {
        let send = |(queue, notebook): &(Queue, Notebook)| {
            let is_duplicate = queue.try_send("a", Some("x"), 1).unwrap().is_duplicate();
            assert!(!is_duplicate || notebook.take() == [Added(1)]);
            is_duplicate
        };
        let shared = recorded(&[]);
        let (first, second) = race(&shared, send, send);
        assert_ne!(first, second);
        shared.0.finish();
        first
    });
}

#[test]
fn an_ack_is_recorded_before_the_next_receive_of_its_group() {
    explore(Preemptions(4), [vec![Removed(1)], vec![Removed(1), Received(2)]], || {
        let (queue, notebook) = recorded(&[1, 2]);
        let first = queue.take();
        notebook.take();
        let look_and_receive = |queue: &Queue| {
            queue.stats();
            queue.try_receive().is_some()
        };
        race(&queue, move |_| assert_eq!(first.ack(), Done), look_and_receive);
        let notes = notebook.take();
        queue.delete();
        notes
    });
}

#[test]
fn only_the_winner_of_ack_and_expiry_is_recorded() {
    explore(Preemptions(4), [(Done, vec![Removed(1)]), (Expired, vec![Changed(1)])], || {
        let (queue, notebook) = recorded(&[1]);
        let first = queue.take();
        notebook.take();
        let (ack, ()) = race(&queue, move |_| first.ack(), |queue| queue.advance(LEASE));
        let notes = notebook.take();
        queue.finish();
        (ack, notes)
    });
}

#[test]
fn a_repeated_ack_is_answered_after_the_first_is_recorded() {
    explore(Preemptions(4), [()], || {
        let (queue, notebook) = recorded(&[1]);
        let first = queue.take();
        let again = first.clone();
        notebook.take();
        let repeat = move |notebook: &Notebook| {
            assert_eq!((again.ack(), notebook.take()), (Done, vec![Removed(1)]));
        };
        race(&notebook, move |_| assert_eq!(first.ack(), Done), repeat);
        queue.finish();
    });
}

#[test]
fn ack_against_purge_records_one_removal() {
    explore(Preemptions(4), [Done, Gone], || {
        let (queue, notebook) = recorded(&[1]);
        let first = queue.take();
        let (ack, _) = race(&queue, move |_| first.ack(), Queue::purge);
        assert_eq!(notebook.take().iter().filter(|&&note| note == Removed(1)).count(), 1);
        queue.finish();
        ack
    });
}

#[test]
fn nothing_is_recorded_after_a_deletion() {
    let began = PurgeBegan(u64::MAX);
    let outcomes = [
        vec![began, PurgeEnded],
        vec![Added(1), began, Removed(1), PurgeEnded],
        vec![began, Added(1), Removed(1), PurgeEnded],
    ];
    explore(Preemptions(4), outcomes, || {
        let (queue, notebook) = recorded(&[]);
        race(&queue, |queue| queue.try_send("a", None, 1).is_ok(), Queue::delete);
        notebook.take().into_iter().filter(|note| ![Begin, End].contains(note)).collect()
    });
}

#[test]
fn a_purge_removes_just_what_its_record_covers() {
    explore(Preemptions(4), [true, false], || {
        let (queue, notebook) = recorded(&[1]);
        let ((), purged) = race(&queue, |queue| queue.send("a", 2), Queue::purge);
        let notes = notebook.take();
        let is_covered = notes.contains(&PurgeBegan(2));
        assert_eq!((notes.contains(&Removed(2)), purged), (is_covered, 1 + u64::from(is_covered)));
        assert_eq!(queue.finish().is_empty(), is_covered);
        is_covered
    });
}

#[test]
fn a_late_hand_out_has_its_whole_lease_or_costs_no_attempt() {
    explore(Preemptions(4), [Done, Expired], || {
        let (queue, _) = recorded(&[1]);
        let pending = queue.try_receive().unwrap();
        queue.skip(2000);
        let (delivery, ()) = race(&queue, move |_| pending.hand_out(), Queue::fire);
        queue.advance(LEASE - 1);
        let ack = delivery.ack();
        assert!(ack == Done || queue.attempts("a") == 0);
        queue.finish();
        ack
    });
}

#[test]
fn a_cancelled_receive_against_the_next() {
    explore(Preemptions(4), [true, false], || {
        let (queue, _) = recorded(&[1]);
        let unseen = queue.try_receive().unwrap();
        let ((), next) = race(&queue, move |_| unseen.rescind(), Queue::try_receive);
        let came_after = next.is_some();
        let next = next.unwrap_or_else(|| queue.take());
        assert_eq!((next.receive_count(), next.ack(), queue.totals().received), (1, Done, 1));
        queue.finish();
        came_after
    });
}
