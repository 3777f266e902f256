"""The subprocess that keeps one core fuzzing."""

from kraken_server.arrays import load_numpy

load_numpy()
