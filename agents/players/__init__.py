"""Players that the core does not know: checkpoints, and users' own agents."""
