//! This crate has three planted panics, and one more that only a typed harness reaches.

pub struct Reader<'a, T> {
    data: &'a [T],
}

pub trait Check {
    fn check(&self);
}

impl<T: Copy> Reader<'_, T> {
    fn last(&self) -> T {
        self.data[self.data.len()]
    }
}

impl Check for Reader<'_, u8> {
    fn check(&self) {
        self.data.strip_prefix(b"name=admin").into_iter().for_each(|rest| {
            panic!("the name is reserved, with {} more bytes", rest.len()); // FIXED
        });
    }
}

fn read_key(data: &[u8]) {
    if let Some(digits) = data.strip_prefix(b"key:") {
        hex::decode(digits).unwrap();
    }
}

pub fn read(data: &[u8]) {
    let reader = Reader { data };
    reader.check();
    if data.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)) == Some(0x1badc0de5eedf00d) {
        std::hint::black_box(reader.last());
    }
    read_key(data);
    // NEW_BUG assert!(!data.starts_with(b"flag"));
}

pub fn resize(width: u32, is_square: bool) {
    assert!(!(is_square && width == 123_456_789), "too wide");
}
