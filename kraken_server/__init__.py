"""Kraken: a parallel greybox fuzzer for C and C++."""

__version__ = "1.1.0"
