"""The inputs that a campaign keeps, the seeds that it starts from, and its dictionary."""
