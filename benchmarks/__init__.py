"""Kraken beside libFuzzer and AFL++, on real programs. docs/benchmarks.md has the method."""
