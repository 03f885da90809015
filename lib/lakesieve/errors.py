"""The errors that users are meant to read."""

from typing import Any


class InputError(Exception):
    """Bad usage or unusable input. The message is one line that names the cause."""


class GateError(Exception):
    """A guarded write broke its contract, and nothing was written."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        """A result holds a session, which cannot go to another process."""
        return GateError, (str(self), None)


def syntax_fault(error: Exception) -> str:
    """Why a config or contract could not be parsed, on one line."""
    if any(isinstance(own, UnicodeDecodeError) for own in (error, error.__context__)):
        return "it is in another encoding; save it as UTF-8"
    return " ".join(str(error).split())
