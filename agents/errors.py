"""Errors that the command line must know without importing torch."""


class DivergedError(FloatingPointError):
    """Training reached a loss or a weight that is not finite."""
