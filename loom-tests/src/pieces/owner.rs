//! The state word. Loom itself fails any two accesses to the value that are not ordered.

use std::rc::Rc;

use crate::atomic::{Owned, OwnerGuard, PendingPasses, SenderGuard};
use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race, race3};
use crate::sys::sizes::OWNER_PASSES_MAX;
use crate::sys::sync::Ordering::Relaxed;
use crate::sys::sync::{AtomicU32, UnsafeCell};

/// Work is posted, and an owner publishes how much it has seen. Only the word orders the two.
struct Mailbox {
    posted: AtomicU32,
    published: AtomicU32,
    core: Owned<u32>,
    pending_passes: PendingPasses,
}

impl Mailbox {
    fn new() -> Rc<Self> {
        let (posted, published) = (AtomicU32::new(0), AtomicU32::new(0));
        Rc::new(Self {
            posted,
            published,
            core: Owned::new(0),
            pending_passes: PendingPasses::new(),
        })
    }

    /// Returns whether it was told of a last pass.
    fn serve(&self, mut owner: OwnerGuard<'_, u32>) -> bool {
        let work = |passes_made: &mut u32| {
            *passes_made += 1;
            self.published.store(self.posted.load(Relaxed), Relaxed);
        };
        owner.with(work);
        let (mut passes, mut told) = (0, false);
        owner.finish(&self.pending_passes, |passes_made, last| {
            work(passes_made);
            passes += 1;
            assert_eq!(last, passes == OWNER_PASSES_MAX);
            told = last;
        });
        assert!(passes <= OWNER_PASSES_MAX);
        told
    }

    /// Returns `None` if the work was handed off.
    fn post(&self) -> Option<bool> {
        self.posted.fetch_add(1, Relaxed);
        self.core.own_or_hand_off(&self.pending_passes).map(|owner| self.serve(owner))
    }
}

#[test]
fn one_owner_at_a_time() {
    explore(Preemptions(3), [2, 3], || {
        let add = |mut owner: OwnerGuard<'_, u32>| owner.with(|value| *value += 1);
        let core = Rc::new(Owned::new(0));
        let ((), (), patient) = race3(
            &core,
            move |core| add(core.own()),
            |core| {
                let mut owner = core.own();
                owner.with(|value| *value += 1);
                owner.finish(&PendingPasses::new(), |_, _| panic!("nobody left work"));
            },
            move |core| core.own_soon().map(add).is_some(),
        );
        let total = core.try_own().unwrap().with(|value| *value);
        assert_eq!(total, 2 + u32::from(patient));
        total
    });
}

#[test]
fn one_sender_at_a_time_and_none_after_retirement() {
    explore(Preemptions(3), [0, 1, 2], || {
        // Only the sender's bit orders the accesses to the second value.
        let lane = Rc::new((Owned::new(0), UnsafeCell::new(0)));
        let send = |sends: &UnsafeCell<u32>, mut sender: SenderGuard<'_, u32>| {
            sends.with_mut(|_| ());
            sender.try_own();
            sender.if_owner(|value| *value += 1);
            assert!(sender.leave(10));
        };
        let (quick, patient, ()) = race3(
            &lane,
            move |lane| lane.0.try_send_and_own().map(|sender| send(&lane.1, sender)),
            move |lane| lane.0.lock_senders().map(|sender| send(&lane.1, sender)),
            |lane| {
                let mut owner = lane.0.own();
                owner.with(|value| *value += 1);
                lane.0.lock_senders().unwrap().retire();
                lane.1.with_mut(|_| ());
            },
        );
        assert!(lane.0.try_send_and_own().is_none() && lane.0.lock_senders().is_none());
        let sends = quick.iter().chain(&patient).count();
        assert_eq!(lane.0.weight(), 10 * sends as u64);
        sends
    });
}

#[test]
fn a_hand_off_is_never_lost() {
    explore(Exhaustive, [(true, true), (true, false), (false, true)], || {
        let mailbox = Mailbox::new();
        let (a, b) = race(&mailbox, |mailbox| mailbox.post(), |mailbox| mailbox.post());
        assert_eq!(mailbox.published.load(Relaxed), 2);
        assert!(mailbox.pending_passes.is_idle());
        (a.is_some(), b.is_some())
    });
}

#[test]
fn leaving_reports_work_that_was_handed_off() {
    explore(Exhaustive, [(true, false), (false, true)], || {
        let mailbox = Mailbox::new();
        let (clean, handed_off) = race(
            &mailbox,
            |mailbox| {
                let Some(mut owner) = mailbox.core.try_own() else { return true };
                owner.with(|passes_made| *passes_made += 1);
                let clean = owner.leave(0);
                if !clean {
                    mailbox.serve(mailbox.core.own());
                }
                clean
            },
            |mailbox| mailbox.post().is_none(),
        );
        assert_eq!(mailbox.published.load(Relaxed), 1);
        assert!(mailbox.pending_passes.is_idle());
        (clean, handed_off)
    });
}

#[test]
fn two_hand_offs_share_one_mark() {
    explore(Preemptions(3), [()], || {
        let mailbox = Mailbox::new();
        race3(
            &mailbox,
            |mailbox| mailbox.post(),
            |mailbox| mailbox.post(),
            |mailbox| mailbox.post(),
        );
        assert_eq!(mailbox.published.load(Relaxed), 3);
        assert!(mailbox.pending_passes.is_idle());
    });
}

#[test]
fn idle_means_that_handed_off_work_is_published() {
    explore(Exhaustive, [false, true], || {
        let (_, idle) = race(
            &Mailbox::new(),
            |mailbox| mailbox.serve(mailbox.core.own()),
            |mailbox| {
                mailbox.post();
                let idle = mailbox.pending_passes.is_idle();
                assert!(!idle || mailbox.published.load(Relaxed) == 1);
                idle
            },
        );
        idle
    });
}

#[test]
fn work_left_during_the_last_pass_stays_marked() {
    explore(Preemptions(5), [(false, false), (true, false), (true, true)], || {
        let mailbox = Mailbox::new();
        let (a, b) = race(
            &mailbox,
            |mailbox| mailbox.post() == Some(true),
            |mailbox| (0..=OWNER_PASSES_MAX).filter(|_| mailbox.post() == Some(true)).count() > 0,
        );
        let (told, marked) = (a || b, !mailbox.pending_passes.is_idle());
        assert!(marked || mailbox.published.load(Relaxed) == OWNER_PASSES_MAX + 2);
        mailbox.serve(mailbox.core.try_own().unwrap());
        assert!(mailbox.pending_passes.is_idle());
        (told, marked)
    });
}
