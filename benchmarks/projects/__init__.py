"""Runs `kraken init` on whole projects, and compares it with one harness for each."""
