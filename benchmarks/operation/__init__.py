"""How a daemon with much to keep and many to serve fares, and what confinement costs."""
