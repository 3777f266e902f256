"""Programs with planted bugs, and how soon each fuzzer finds them."""
