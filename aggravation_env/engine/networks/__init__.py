"""Trained networks in compiled code. They take their inputs straight from `features/`."""
