"""Starting Keras and TensorFlow, quietly and ready to be fast."""

import ctypes
import functools
import gc
import os
import platform
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

THREADS = min(os.cpu_count() or 1, 8)
"""Batches and slices run side by side, as most of their operations are too small to share."""
STDERR = 2
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4


@functools.cache
def start() -> None:
    """Import Keras without its backend's start-up messages, which are shown only if it fails."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with _stderr_held_back(), _collector_paused():
        import keras

        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            tf.config.list_physical_devices()
    if platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. Its default is to return each convolution's scratch space to
    the kernel and fault it in again, which takes longer than the convolution."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_MAX, 0)
    mallopt(M_TRIM_THRESHOLD, 256 << 20)
    mallopt(M_TOP_PAD, 64 << 20)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Importing makes a million objects and no garbage, and each collection would visit them."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@contextmanager
def _stderr_held_back() -> Iterator[None]:
    # The messages come from C++, so the file descriptor is redirected and not just sys.stderr.
    with tempfile.TemporaryFile() as held, os.fdopen(os.dup(STDERR), "wb") as terminal:
        sys.stderr.flush()
        os.dup2(held.fileno(), STDERR)
        try:
            yield
        except Exception:
            held.seek(0)
            terminal.write(held.read())
            raise
        finally:
            sys.stderr.flush()
            os.dup2(terminal.fileno(), STDERR)
