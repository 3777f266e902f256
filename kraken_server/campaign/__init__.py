"""One target, fuzzed over a series of builds."""
