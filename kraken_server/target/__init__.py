"""What Kraken finds out about a target before and while it is fuzzed."""
