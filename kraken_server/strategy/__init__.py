"""The search policies. They take data and a random generator, and do no input or output."""
