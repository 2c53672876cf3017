"""The one exception that commands report without a traceback."""

import errno


class InputError(ValueError):
    """A file, array or setting that cannot be used. The message is one line and names the cause."""


DISK_FULL = "the disk is full"


def is_disk_full(error: BaseException | None) -> bool:
    """Whether the error, or any that caused it, is the lack of space or of quota."""
    while error and getattr(error, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
        error = error.__cause__
    return error is not None
