#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = tilekiln_fuzz::plan(bytes));
