"""Errors that the command line must know without importing torch."""


class DivergedError(FloatingPointError):
    """Training reached a loss or a weight that is not finite."""


class Stopped(KeyboardInterrupt):
    """A signal ended a training run, after it was saved."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_code = 128 + signal_number
