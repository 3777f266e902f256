#![no_main]

libfuzzer_sys::fuzz_target!(|shape: (u32, bool)| records::resize(shape.0, shape.1));
