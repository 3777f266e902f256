"""Kraken: a parallel greybox fuzzer for C, C++, Rust and Python."""

__version__ = "1.1.0"
