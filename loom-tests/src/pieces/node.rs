//! The count of a node's references. Loom itself fails a read of the value that is not ordered
//! before its destructor.

use std::cell::Cell;
use std::rc::Rc;

use crate::atomic::{Lent, Linked};
use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race};
use crate::sys::sync::{UnsafeCell, explore_ref_counts};

/// Counts its drops.
struct Value(UnsafeCell<()>, Rc<Cell<u32>>);

impl Value {
    fn new(drops: &Rc<Cell<u32>>) -> Self {
        Self(UnsafeCell::new(()), drops.clone())
    }

    fn read(&self) {
        self.0.with(|_| ());
    }
}

impl Drop for Value {
    fn drop(&mut self) {
        self.0.with_mut(|_| self.1.set(self.1.get() + 1));
    }
}

#[test]
fn a_lease_and_an_ack_count_rightly_beside_a_reader() {
    explore_ref_counts();
    explore(Exhaustive, [false, true], || {
        let drops = Rc::default();
        let mut node = Linked::new(Value::new(&drops)).shareable();
        let peeked = node.clone();
        let (was_last, ()) = race(
            &Rc::new(()),
            move |_| {
                let lent = node.lend();
                node.leave_to(&lent);
                lent.read();
                lent.into_unique().is_some()
            },
            move |_| {
                peeked.clone().read();
                drop(peeked);
            },
        );
        assert_eq!(drops.get(), 1);
        was_last
    });
}

#[test]
fn leaving_to_another_node_changes_only_this_one() {
    explore(Exhaustive, [()], || {
        let drops = Rc::default();
        let [node, other] = [(); 2].map(|()| Linked::new(Value::new(&drops)).shareable());
        let lent = Lent::from(other.clone());
        node.leave_to(&lent);
        assert!(lent.into_unique().is_none());
        assert_eq!(drops.get(), 1);
    });
}
