"""Python's side of the C executor: it starts targets, and exchanges batches with them."""
