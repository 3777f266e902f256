#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut decoder = png::Decoder::new_with_limits(data, png::Limits { bytes: 1 << 20 });
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    if let Ok(mut reader) = decoder.read_info() {
        if reader.output_buffer_size() <= 1 << 20 {
            let mut pixels = vec![0; reader.output_buffer_size()];
            while reader.next_frame(&mut pixels).is_ok() {}
        }
    }
});
