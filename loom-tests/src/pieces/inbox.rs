//! The inbox. Loom itself fails any two accesses to a link that are not ordered.

use std::rc::Rc;
use std::sync::Arc;

use crate::atomic::{Inbox, Lent, Linked};
use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race, race3};

fn drain(inbox: &Inbox<u32>) -> Vec<u32> {
    let mut values = Vec::new();
    inbox.drain(|node| values.push(Lent::from(node).into_unique().unwrap().into_value()));
    values
}

#[test]
fn two_pushes_against_a_drain() {
    explore(Exhaustive, [vec![1, 2, 9], vec![1, 9, 2], vec![9, 1, 2]], || {
        let inbox = Rc::new(Inbox::new());
        let ((), (), early) = race3(
            &inbox,
            |inbox| [1, 2].into_iter().for_each(|value| inbox.push(Linked::new(value))),
            |inbox| inbox.push(Linked::new(9)),
            |inbox| drain(inbox),
        );
        [early, drain(&inbox)].concat()
    });
}

#[test]
fn two_drains_share_nothing() {
    let splits = [(vec![], vec![1, 2]), (vec![1], vec![2]), (vec![1, 2], vec![])];
    explore(Exhaustive, splits, || {
        let inbox = Rc::new(Inbox::new());
        inbox.push(Linked::new(1));
        race(
            &inbox,
            |inbox| drain(inbox),
            |inbox| {
                inbox.push(Linked::new(2));
                drain(inbox)
            },
        )
    });
}

#[test]
fn dropping_frees_what_was_not_drained() {
    explore(Exhaustive, [0, 1, 2], || {
        let (inbox, token) = (Rc::new(Inbox::new()), Arc::new(()));
        let tokens = [token.clone(), token.clone()];
        let ((), kept) = race(
            &inbox,
            |inbox| tokens.into_iter().for_each(|token| inbox.push(Linked::new(token))),
            |inbox| {
                let mut kept = Vec::new();
                inbox.drain(|node| kept.push(node));
                kept
            },
        );
        drop(inbox);
        assert_eq!(Arc::strong_count(&token), 1 + kept.len());
        kept.len()
    });
}
