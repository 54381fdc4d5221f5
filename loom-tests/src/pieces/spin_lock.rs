//! The lock of a cache or a window shard. Loom itself fails any two accesses that are not ordered.

use std::rc::Rc;

use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race};
use crate::lock_free::SpinLock;

#[test]
fn one_holder_at_a_time() {
    explore(Exhaustive, [1, 2], || {
        let lock = Rc::new(SpinLock::<u32>::default());
        let (tried, ()) = race(
            &lock,
            |lock| lock.try_lock().map(|mut guard| *guard += 1).is_some(),
            |lock| *lock.lock() += 1,
        );
        let total = *lock.try_lock().unwrap();
        assert_eq!(total, 1 + u32::from(tried));
        total
    });
}
