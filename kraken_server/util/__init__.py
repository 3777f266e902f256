"""Small helpers that know nothing about fuzzing."""
