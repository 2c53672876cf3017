"""Turn whatever the image libraries raise, log or warn into one line, or into nothing."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from PIL import UnidentifiedImageError
from PIL.Image import DecompressionBombError

from tfunroll.errors import DISK_FULL, InputError, is_disk_full

_records: ContextVar[list[logging.LogRecord] | None] = ContextVar("records", default=None)


@contextmanager
def one_line_errors(action: str, library_fault: str = "the encoder failed") -> Iterator[None]:
    """Raise any failure as an InputError that starts with `action`.

    `library_fault` introduces the libraries' own messages, which seldom make sense alone.
    """
    records: list[logging.LogRecord] = []
    token = _records.set(records)
    try:
        yield
        # When a stack is cut short, tifffile logs an error and returns the pages that it found.
        for record in records:
            if record.levelno >= logging.ERROR and "TiffTag" not in record.getMessage():
                raise InputError(f"it is damaged or truncated ({record.getMessage()})")
    except Exception as error:  # Decoders raise almost every type of exception on damaged files.
        message = f"{action}: {_cause(error, library_fault)}"
        raise InputError(" ".join(message.splitlines())) from error
    finally:
        _records.reset(token)


def _cause(error: Exception, library_fault: str) -> str:
    if is_disk_full(error):
        return DISK_FULL
    if isinstance(error, InputError | MemoryError | DecompressionBombError):
        return str(error) or "there is not enough memory"
    if isinstance(error, UnidentifiedImageError):
        return "it is damaged, or not a PNG, JPEG, BMP or WebP image"
    return getattr(error, "strerror", None) or f"{library_fault} ({error})"


def _hold_back(record: logging.LogRecord) -> bool:
    if (records := _records.get()) is not None:
        records.append(record)
    return records is None


logging.getLogger("tifffile").addFilter(_hold_back)
logging.getLogger("imagecodecs").addFilter(_hold_back)
# These warn about large pictures and odd metadata. catch_warnings is not thread-safe, so the
# filter has to stay in place.
warnings.filterwarnings("ignore", module=r"PIL\.(Image|(Tiff|Jpeg|Png)ImagePlugin)$")
