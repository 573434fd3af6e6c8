"""Training runs: the config, the run folder, and the algorithms."""
