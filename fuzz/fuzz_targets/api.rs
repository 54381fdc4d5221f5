//! The whole API, against the reference model.

#![no_main]

use laneq_fuzz::{cases::api, driver};

libfuzzer_sys::fuzz_target!(|case: api::Case| {
    driver::run(&case.0);
});
