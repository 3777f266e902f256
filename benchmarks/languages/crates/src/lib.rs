//! This crate is empty.
