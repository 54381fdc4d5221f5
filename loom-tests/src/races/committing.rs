//! Transactions: the ack and the sends happen together, or not at all.

use std::time::Duration;

use crate::explore::Bound::Preemptions;
use crate::explore::{explore, race};
use crate::harness::Settled::{Done, Expired, Released, Removed, Superseded};
use crate::harness::{Delivery, LEASE, Queue, Settled, commit, fifo, settled};
use crate::notebook::Note::{
    Added, AddedToHistory, Begin, End, PurgeBegan, PurgeEnded, Removed as Erased,
    RemovedFromHistory,
};
use crate::notebook::Notebook;

/// A source that holds `numbers`, and an empty target.
fn pipeline(numbers: &[u32]) -> (Queue, Queue) {
    let source = Queue::holding(fifo(), numbers);
    let target = Queue::second(fifo());
    (source, target)
}

/// Acks, and sends ten times the number on.
fn forward(delivery: &Delivery, target: &Queue) -> Settled {
    settled(commit(Some(delivery), &[(target, None, 10 * delivery.number())]).map(drop))
}

#[test]
fn commit_against_expiry() {
    explore(Preemptions(4), [(Done, vec![], vec![10]), (Expired, vec![1], vec![])], || {
        let queues = pipeline(&[1]);
        let first = queues.0.take();
        let (outcome, ()) =
            race(&queues, move |(_, to)| forward(&first, to), |(from, _)| from.advance(LEASE));
        (outcome, queues.0.finish(), queues.1.finish())
    });
}

#[test]
fn commit_against_expiry_and_the_next_holders_commit() {
    explore(Preemptions(3), [Done, Expired, Superseded, Removed], || {
        let queues = pipeline(&[1]);
        let first = queues.0.take();
        let take_over = |(source, target): &(Queue, Queue)| {
            source.advance(LEASE);
            source.try_receive().map(|second| forward(&second, target))
        };
        let (outcome, second) = race(&queues, move |(_, to)| forward(&first, to), take_over);
        assert_eq!(second, (outcome != Done).then_some(Done));
        assert_eq!((queues.0.finish(), queues.1.finish()), (vec![], vec![10]));
        outcome
    });
}

#[test]
fn commit_against_the_holders_own_nack() {
    explore(Preemptions(4), [(Done, Removed, vec![10]), (Released, Done, vec![])], || {
        let (source, target) = pipeline(&[1]);
        let (committed, nacked) = race(
            &source.take(),
            {
                let target = target.clone();
                move |first| forward(first, &target)
            },
            Delivery::nack,
        );
        assert_eq!(source.finish().is_empty(), committed == Done);
        (committed, nacked, target.finish())
    });
}

#[test]
fn commit_against_purge() {
    explore(Preemptions(4), [(Done, 0, vec![10]), (Removed, 1, vec![])], || {
        let queues = pipeline(&[1]);
        let first = queues.0.take();
        let (outcome, purged) =
            race(&queues, move |(_, to)| forward(&first, to), |(from, _)| from.purge());
        queues.0.finish();
        (outcome, purged, queues.1.finish())
    });
}

#[test]
fn the_next_messages_follow_up_cannot_overtake() {
    explore(Preemptions(3), [vec![10], vec![10, 20]], || {
        let queues = pipeline(&[1, 2]);
        let first = queues.0.take();
        let go_on = |(source, target): &(Queue, Queue)| {
            // A pass over the lane, which would notice an ack that nobody has announced.
            source.stats();
            source.try_receive().inspect(|second| assert_eq!(forward(second, target), Done));
        };
        race(&queues, move |(_, to)| assert_eq!(forward(&first, to), Done), go_on);
        queues.0.finish();
        queues.1.finish()
    });
}

#[test]
fn commit_against_a_send_of_its_key() {
    explore(Preemptions(4), [(false, vec![1]), (true, vec![2])], || {
        let queue = Queue::new(fifo());
        let (committed, sent) = race(
            &queue,
            |queue| commit(None, &[(queue, Some("x"), 1)]).unwrap()[0],
            |queue| queue.try_send("a", Some("x"), 2).unwrap(),
        );
        assert_eq!(committed.id(), sent.id());
        assert_ne!(committed.is_duplicate(), sent.is_duplicate());
        (committed.is_duplicate(), queue.finish())
    });
}

#[test]
fn two_commits_that_name_two_queues_in_opposite_orders() {
    explore(Preemptions(3), [vec![1], vec![2]], || {
        let queues = pipeline(&[]);
        let send_to = |one: &Queue, other: &Queue, number| {
            commit(None, &[(one, Some("x"), number), (other, Some("x"), number)]).unwrap();
        };
        race(&queues, move |(a, b)| send_to(a, b, 1), move |(a, b)| send_to(b, a, 2));
        let winner = queues.0.finish();
        assert_eq!(winner, queues.1.finish());
        winner
    });
}

#[test]
fn commit_against_the_deletion_of_its_target() {
    explore(Preemptions(4), [true, false], || {
        let queues = pipeline(&[]);
        let (committed, ()) = race(
            &queues,
            |(kept, deleted)| commit(None, &[(kept, None, 1), (deleted, None, 2)]).is_ok(),
            |(_, deleted)| deleted.delete(),
        );
        assert_eq!(queues.0.finish() == [1], committed);
        assert!(queues.1.drop_frees_everything());
        committed
    });
}

#[test]
fn a_failed_commit_passes_its_room_on() {
    explore(Preemptions(4), [()], || {
        let source = Queue::holding(fifo(), &[1]);
        let target = Queue::second(fifo().max_backlog_bytes(1));
        let late = source.take();
        source.advance(LEASE);
        let fail =
            move |target: &Queue| assert!(commit(Some(&late), &[(target, None, 9)]).is_err());
        race(&target, fail, |target| target.send_when_room("b", None, 2).wait().unwrap());
        assert_eq!((source.finish(), target.finish()), (vec![1], vec![2]));
    });
}

#[test]
fn a_commit_is_recorded_whole() {
    let whole = vec![Begin, Added(2), Erased(1), End];
    explore(Preemptions(4), [whole], || {
        let notebook = Notebook::default();
        let queue = Queue::with_recorder(fifo(), Some(notebook.clone()));
        queue.send("a", 1);
        let first = queue.take();
        notebook.take();
        race(&queue, move |queue| assert_eq!(forward(&first, queue), Done), Queue::stats);
        let notes = notebook.take();
        assert_eq!(queue.finish(), [10]);
        notes
    });
}

#[test]
fn an_ack_leaves_nothing_in_the_history_of_a_deleted_queue() {
    let outcomes =
        [vec![AddedToHistory(1), RemovedFromHistory(1), PurgeEnded], vec![Erased(1), PurgeEnded]];
    explore(Preemptions(4), outcomes, || {
        let notebook = Notebook::default();
        let config = fifo().keep_history(Duration::from_secs(60));
        let queue = Queue::with_recorder(config, Some(notebook.clone()));
        queue.send("a", 1);
        let first = queue.take();
        notebook.take();
        race(&queue, move |_| first.try_ack().is_ok(), Queue::delete);
        let is_of_the_message = |note: &_| !matches!(note, Begin | End | PurgeBegan(_));
        notebook.take().into_iter().filter(is_of_the_message).collect()
    });
}
