//! The window on one thread. With this crate's sizes, a few keys cross boundaries that the
//! library's sizes put out of a test's reach.

use std::time::Duration;

use crate::explore::Bound::Exhaustive;
use crate::explore::explore;
use crate::harness::{Queue, fifo};
use crate::sys::sizes::CHUNK_OFFSET_MAX;

fn is_duplicate(queue: &Queue, id: u32) -> bool {
    queue.try_send("a", Some(&id.to_string()), id).unwrap().is_duplicate()
}

/// Checks every key after every send, because the next rebuild of the index would hide a loss.
fn every_key_is_found(keys: u32, millis_apart: u64) {
    explore(Exhaustive, [()], move || {
        let queue = Queue::new(fifo());
        for newest in 0..keys {
            assert!(!is_duplicate(&queue, newest));
            for id in 0..=newest {
                assert!(is_duplicate(&queue, id), "key {id} is lost after key {newest}");
            }
            queue.skip(millis_apart);
        }
        assert_eq!(queue.finish(), Vec::from_iter(0..keys));
    });
}

#[test]
fn keys_that_overflow_a_bucket_are_found() {
    every_key_is_found(40, 0);
}

#[test]
fn keys_that_each_start_a_chunk_are_found() {
    every_key_is_found(12, u64::from(CHUNK_OFFSET_MAX) + 1);
}

#[test]
fn a_key_is_live_until_exactly_the_end_of_the_window() {
    explore(Exhaustive, [vec![1, 1]], || {
        let queue = Queue::new(fifo().dedup_window(Duration::from_millis(10)));
        assert!(!is_duplicate(&queue, 1));
        queue.skip(9);
        assert!(is_duplicate(&queue, 1));
        queue.skip(1);
        assert!(!is_duplicate(&queue, 1));
        queue.finish()
    });
}
