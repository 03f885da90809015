"""The errors that users are meant to read."""


class InputError(Exception):
    """Bad usage or unusable input. The message is one line that names the cause."""
