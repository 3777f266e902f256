"""Plants off-by-one faults in real libraries, as markers, and counts those that fuzzers trigger."""
