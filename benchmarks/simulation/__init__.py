"""The real controllers and core budget, driven by a model of fuzzing on 2 to 256 cores."""
