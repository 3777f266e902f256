"""What a campaign has and has not reached, in terms of its source code."""
