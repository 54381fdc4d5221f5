//! Parsing receipts: any text, and real ones that were damaged or forged.

#![no_main]

use laneq_fuzz::cases::receipt;

libfuzzer_sys::fuzz_target!(|case: receipt::Case| {
    receipt::run(&case);
});
