"""Finds a target's command-line options, so that they can be fuzzed along with its input."""
