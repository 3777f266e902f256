"""Kraken on Ray nodes that are all on this machine."""
