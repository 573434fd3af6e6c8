"""The benchmark: scores on fixed tasks, beside the shipped baselines."""
