#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    tilekiln_fuzz::weights(bytes);
});
