//! Facts, transactions and replay, against the reference model.

#![no_main]

use laneq_fuzz::{cases::facts, driver};

libfuzzer_sys::fuzz_target!(|case: facts::Case| {
    driver::run(&case.0);
});
