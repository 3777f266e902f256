"""Real campaigns on two cores: against the peers, against variants, and under the controller."""
