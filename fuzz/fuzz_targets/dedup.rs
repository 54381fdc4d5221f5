//! Deduplication alone, against the reference model.

#![no_main]

use laneq_fuzz::{cases::dedup, driver};

libfuzzer_sys::fuzz_target!(|case: dedup::Case| {
    driver::run(&case.0);
});
