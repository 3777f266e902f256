"""Many campaigns in one process."""
