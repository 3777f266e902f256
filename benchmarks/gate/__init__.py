"""What the pull-request gate catches, how much `--diff` helps it, and how true its lines are."""
