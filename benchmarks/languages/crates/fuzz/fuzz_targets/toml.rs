#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if let Some(table) = std::str::from_utf8(data).ok().and_then(|t| t.parse::<toml::Table>().ok()) {
        let _ = toml::to_string(&table);
    }
});
