"""The subprocess that keeps one core fuzzing."""

from kraken_server.util.system import load_numpy

load_numpy()
