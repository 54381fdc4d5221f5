//! Crashes against the reference model, and then damage to the files that they leave.

#![no_main]

use laneq_fuzz::recovery;

libfuzzer_sys::fuzz_target!(|case: recovery::Case| {
    recovery::run(&case);
});
