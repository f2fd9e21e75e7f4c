#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| crossdock_fuzz::export(input));
