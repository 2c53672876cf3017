"""The one exception that commands report without a traceback."""


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message is one line and names the cause."""
