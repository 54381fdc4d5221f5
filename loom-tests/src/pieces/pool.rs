//! The pool of nodes. Each value holds a token, whose count shows that it is dropped once.

use std::rc::Rc;
use std::sync::Arc;

use crate::atomic::{EmptyNode, Pool, Spare, Spares};
use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race};

#[test]
fn a_node_is_reused_only_by_its_last_holder() {
    for can_wait in [false, true] {
        explore(Exhaustive, [false, true], move || {
            let (pool, token) = (Rc::new(Pool::new()), Arc::new(()));
            let nodes = [(); 6].map(|()| EmptyNode::allocate().fill(token.clone()).shareable());
            let (addresses, held) =
                (nodes.each_ref().map(|node| node.address().0), nodes[0].clone());
            let new_token = token.clone();
            let (spares, node) = race(
                &pool,
                move |pool| {
                    let mut spares = Spares::default();
                    let unshared =
                        nodes.into_iter().filter_map(|node| Spare::of(node.into(), |_| can_wait));
                    unshared.for_each(|spare| spares.put(spare, pool));
                    spares
                },
                move |pool| Spares::default().take(pool).fill(new_token).shareable(),
            );
            assert_ne!(node.address().0, held.address().0);
            let is_reused = addresses.contains(&node.address().0);
            drop((spares, pool));
            assert_eq!(Arc::strong_count(&token), 3);
            is_reused
        });
    }
}
