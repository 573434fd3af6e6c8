"""Training runs. `run.train` loads a config into a `Job`, whose `Learner` holds the algorithm and its network.

A `Trainer` drives the learner, and keeps the run folder.
"""
