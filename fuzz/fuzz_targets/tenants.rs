//! Tenants, the options of a message, status and cancel, against the reference model.

#![no_main]

use laneq_fuzz::{cases::tenants, driver};

libfuzzer_sys::fuzz_target!(|case: tenants::Case| {
    driver::run(&case.0);
});
