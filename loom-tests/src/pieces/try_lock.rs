//! The lock of a thread's cache. Loom itself fails any two accesses that are not ordered.

use std::rc::Rc;

use crate::explore::Bound::Exhaustive;
use crate::explore::{explore, race};
use crate::lock_free::TryLock;

#[test]
fn one_holder_at_a_time() {
    explore(Exhaustive, [1, 2], || {
        let lock = Rc::new(TryLock::<u32>::default());
        let (tried, ()) = race(
            &lock,
            |lock| lock.try_lock().map(|mut guard| *guard.get() += 1).is_some(),
            |lock| *lock.lock().get() += 1,
        );
        let total = *lock.try_lock().unwrap().get();
        assert_eq!(total, 1 + u32::from(tried));
        total
    });
}
