"""What `--fuzz-options` adds to the branches that one command line reaches."""
