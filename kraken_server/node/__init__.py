"""One machine's share of a campaign: the arena, the workers, and their number."""
