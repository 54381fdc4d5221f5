//! Requests to the SQS server, in both protocols.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    laneq_server::fuzz(input);
});
