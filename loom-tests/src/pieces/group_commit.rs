//! The journal's group commit, between callers and the writer. A batch is a list of numbers.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use crate::error::{Error, Result};
use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race, race3};
use crate::group_commit::{CommitWaiter, GroupCommit, Linger, Timeouts};
use crate::sys::sync::AtomicU32;
use crate::sys::sync::Ordering::Relaxed;
use crate::task::Task;

struct Journal {
    group_commit: GroupCommit<Vec<u8>>,
    /// A bit for each number on disk. Relaxed, so that only the group commit can make it visible.
    written: AtomicU32,
}

fn journal() -> Rc<Journal> {
    Rc::new(Journal { group_commit: GroupCommit::new(), written: AtomicU32::new(0) })
}

impl Journal {
    fn submit(&self, number: u8) {
        self.group_commit.submit(|batch| batch.push(number));
    }

    fn committed(self: &Rc<Self>) -> Task<Result<()>> {
        let (journal, mut waiter) = (self.clone(), CommitWaiter::default());
        Task::new(poll_fn(move |cx| journal.group_commit.poll(&mut waiter, cx.waker())))
    }

    /// Whether the reply is that all is stored, which `number` must then be.
    fn confirm(&self, reply: Result<()>, number: u8) -> bool {
        assert!(reply.is_err() || self.written.load(Relaxed) & 1 << number != 0);
        reply.is_ok()
    }

    fn store(self: &Rc<Self>, number: u8) -> bool {
        self.submit(number);
        self.confirm(self.committed().wait(), number)
    }

    /// Commits batches until it has had `count` numbers. A lost wake-up is a deadlock.
    fn write(&self, count: usize, timeouts: Timeouts) -> Vec<Vec<u8>> {
        let mut batches = Vec::<Vec<u8>>::new();
        while batches.concat().len() < count {
            let mut batch = Vec::new();
            if self.group_commit.take(&mut batch, timeouts) {
                batch.iter().for_each(|number| _ = self.written.fetch_or(1 << number, Relaxed));
                self.group_commit.finish();
                batches.push(batch);
            }
        }
        batches
    }
}

#[test]
fn two_callers_share_a_batch_or_follow_each_other() {
    let orders =
        [vec![vec![1, 2]], vec![vec![2, 1]], vec![vec![1], vec![2]], vec![vec![2], vec![1]]];
    explore(Preemptions(3), orders, || {
        let (first, second, batches) = race3(
            &journal(),
            |journal| journal.store(1),
            |journal| journal.store(2),
            |journal| journal.write(2, Timeouts::default()),
        );
        assert!(first && second);
        batches
    });
}

#[test]
fn a_caller_that_wrote_nothing_waits_for_what_it_saw() {
    explore(Exhaustive, [true], || {
        let journal = journal();
        journal.submit(1);
        let duplicate = |journal: &Rc<Journal>| journal.confirm(journal.committed().wait(), 1);
        race(&journal, duplicate, |journal| journal.write(1, Timeouts::default())).0
    });
}

#[test]
fn a_wait_that_is_polled_again_is_still_woken() {
    explore(Exhaustive, [true], || {
        let journal = journal();
        journal.submit(1);
        let task = journal.committed().parked();
        let poll_again = move |journal: &Rc<Journal>| journal.confirm(task.wait(), 1);
        race(&journal, poll_again, |journal| journal.write(1, Timeouts::default())).0
    });
}

#[test]
fn a_hold_keeps_its_parts_in_one_batch() {
    explore(Preemptions(3), [1, 2], || {
        let ((), stored, batches) = race3(
            &journal(),
            |journal| {
                journal.group_commit.hold();
                journal.submit(1);
                journal.submit(2);
                journal.group_commit.release();
            },
            |journal| journal.store(3),
            |journal| journal.write(3, Timeouts::default()),
        );
        assert!(stored && batches.iter().all(|batch| batch.contains(&1) == batch.contains(&2)));
        batches.len()
    });
}

#[test]
fn a_failure_reaches_those_who_wait_for_this_batch_and_the_next() {
    explore(Preemptions(3), [(false, false)], || {
        let (first, second, ()) = race3(
            &journal(),
            |journal| journal.store(1),
            |journal| journal.store(2),
            |journal| {
                while !journal.group_commit.take(&mut Vec::new(), Timeouts::default()) {}
                journal.group_commit.end(Error::BrokerClosed);
            },
        );
        (first, second)
    });
}

#[test]
fn the_end_does_not_take_back_a_finished_batch() {
    explore(Exhaustive, [(true, false)], || {
        let end_after_one = |journal: &Rc<Journal>| {
            journal.write(1, Timeouts::default());
            journal.group_commit.end(Error::BrokerClosed);
        };
        race(&journal(), |journal| (journal.store(1), journal.store(2)), end_after_one).0
    });
}

#[test]
fn a_writer_that_lingers_is_woken_by_the_last_waiter() {
    explore(Preemptions(3), [1], || {
        let timeouts =
            Timeouts { idle: None, linger: Linger { at_most: Duration::MAX, callers: 2 } };
        let (first, second, batches) = race3(
            &journal(),
            |journal| journal.store(1),
            |journal| journal.store(2),
            move |journal| journal.write(2, timeouts),
        );
        assert!(first && second);
        batches.len()
    });
}
