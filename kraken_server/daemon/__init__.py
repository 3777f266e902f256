"""The daemon, which runs many campaigns in one process and keeps their shared state."""
