"""Builds a checkout, and finds its targets and seeds, for `kraken init` and `kraken build`."""
