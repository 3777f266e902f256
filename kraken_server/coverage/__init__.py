"""Source coverage: which functions and lines the corpus reaches, and what blocks the rest."""
