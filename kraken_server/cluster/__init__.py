"""Runs campaigns on the machines of a Ray cluster. Only `driver` imports Ray."""
