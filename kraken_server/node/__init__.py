"""The worker processes of one build on one machine, and the choice of how many run."""
