"""Starting Keras and TensorFlow, quietly and ready to be fast."""

import ctypes
import functools
import gc
import os
import platform
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager

THREADS = min(os.cpu_count() or 1, 8)
"""Batches and slices run side by side, as most of their operations are too small to share."""
STDERR = 2
M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_MAX = -1, -2, -4

_starting = threading.RLock()
_threads_lost = False


def start() -> None:
    """Import Keras without its backend's start-up messages, which are shown only if it fails."""
    # A second thread would take the redirected stderr for the real one, and put that back.
    with _starting:
        _start_once()


def check_not_forked() -> None:
    """Fail where TensorFlow would wait for ever for threads that stayed with the parent."""
    if _threads_lost:
        raise RuntimeError(
            "this process was forked after TensorFlow had run, so tfunroll would hang in it; start "
            'workers with multiprocessing.get_context("spawn") or "forkserver"'
        )


@functools.cache
def _start_once() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    with _stderr_held_back(), _collector_paused():
        import keras

        if keras.backend.backend() == "tensorflow":
            import tensorflow as tf

            if tf.config.list_physical_devices("GPU"):
                # Its ten bits would reach the data step and the probes of the divergence.
                tf.config.experimental.enable_tensor_float_32_execution(False)


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks. Its default is to return each convolution's scratch space to
    the kernel and fault it in again, which takes longer than the convolution.

    This holds for the whole process and cannot be undone, so only the commands ask for it.
    """
    if platform.libc_ver()[0] != "glibc":
        return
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


def _after_fork_in_child() -> None:
    global _threads_lost
    _starting.release()
    # Importing is harmless. The threads start with the context, which has no public way to ask.
    module = sys.modules.get("tensorflow.python.eager.context")
    _threads_lost = bool(module and getattr(module.context_safe(), "_initialized", False))


if hasattr(os, "register_at_fork"):
    # A fork waits for a start in another thread, or the child would keep the redirected stderr.
    os.register_at_fork(
        before=_starting.acquire,
        after_in_parent=_starting.release,
        after_in_child=_after_fork_in_child,
    )
