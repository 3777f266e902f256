"""Running a target under kraken-host, and reading what its engine reports."""
