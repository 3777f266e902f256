"""The search policies. They take data and a generator, and do no input or output."""
