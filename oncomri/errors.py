"""The exceptions that callers are expected to handle."""

from collections.abc import Sequence


class InputError(ValueError):
    """Bad input. The message names the file or value, and the remedy."""


class MissingValues(InputError):
    """The images are readable but do not say their b-values or times; the caller can ask for `count`."""

    def __init__(self, message: str, count: int = 0) -> None:
        super().__init__(message)
        self.count = count


class SeveralExams(InputError):
    """A path holds more than one exam. `choices[n - 1]` describes the one that `exam=n` reads."""

    def __init__(self, message: str, choices: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.choices = tuple(choices)


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""
