"""A diff: where its lines are in a build, how to aim at them, and what reached them."""
