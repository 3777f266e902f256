"""From a faulting run to a bug."""
