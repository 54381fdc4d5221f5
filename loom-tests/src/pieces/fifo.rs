//! The ready queue, with two slots to a segment. Loom itself fails any two accesses to a slot that
//! are not ordered.

use std::rc::Rc;
use std::sync::Arc;

use crate::explore::Bound::{Exhaustive, Preemptions};
use crate::explore::{explore, race, race3};
use crate::lock_free::Fifo;
use arrayvec::ArrayVec;

fn drain<T>(fifo: &Fifo<T>) -> Vec<T> {
    Vec::from_iter(std::iter::from_fn(|| fifo.pop()))
}

#[test]
fn two_pushers_against_a_popper() {
    explore(Preemptions(2), [vec![1, 2], vec![2, 1]], || {
        let fifo = Rc::new(Fifo::new());
        // One push ends the first segment, and the other begins the second.
        fifo.push(0);
        fifo.pop();
        let ((), (), early) =
            race3(&fifo, |fifo| fifo.push(1), |fifo| fifo.push(2), |fifo| fifo.pop());
        Vec::from_iter(early.into_iter().chain(drain(&fifo)))
    });
}

#[test]
fn ranges_cross_segments_in_order() {
    explore(Preemptions(3), [1, 2, 4], || {
        let fifo = Rc::new(Fifo::new());
        fifo.push(1);
        let ((), early) = race(
            &fifo,
            |fifo| fifo.push_all(&mut ArrayVec::from([2, 3, 4])),
            |fifo| {
                let mut taken = Vec::new();
                [2, 1, 2].into_iter().for_each(|max| _ = fifo.pop_up_to(max, |n| taken.push(n)));
                taken
            },
        );
        assert_eq!([early.clone(), drain(&fifo)].concat(), [1, 2, 3, 4]);
        early.len()
    });
}

#[test]
fn a_segment_is_reused_only_once_it_is_read() {
    explore(Preemptions(4), [1, 2, 3], || {
        let fifo = Rc::new(Fifo::new());
        (1..=4).for_each(|value| fifo.push(value));
        let (slow, mut all) = race(
            &fifo,
            |fifo| fifo.pop().unwrap(),
            |fifo| {
                // These pops leave the first segment, and the pushes need another.
                let taken = Vec::from_iter((0..2).map(|_| fifo.pop().unwrap()));
                (5..=6).for_each(|value| fifo.push(value));
                taken
            },
        );
        all.extend(drain(&fifo));
        assert!(all.is_sorted());
        all.insert(slow - 1, slow);
        assert_eq!(all, [1, 2, 3, 4, 5, 6]);
        slow
    });
}

#[test]
fn dropping_frees_what_was_not_popped() {
    explore(Exhaustive, [false, true], || {
        let (fifo, token) = (Rc::new(Fifo::new()), Arc::new(()));
        let mut tokens = ArrayVec::from([(); 3].map(|()| token.clone()));
        let ((), kept) = race(&fifo, move |fifo| fifo.push_all(&mut tokens), |fifo| fifo.pop());
        drop(fifo);
        assert_eq!(Arc::strong_count(&token), 1 + usize::from(kept.is_some()));
        kept.is_some()
    });
}
