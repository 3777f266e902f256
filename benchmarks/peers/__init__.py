"""Builds the fuzzers that Kraken is compared with, in the work folder."""
