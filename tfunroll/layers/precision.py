"""Which floating-point type the hidden layers compute in."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import keras
from numpy._core._multiarray_umath import __cpu_features__

from tfunroll.errors import InputError

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16"}

_forced: ContextVar[str | None] = ContextVar("precision", default=None)


def hidden_policy() -> str:
    """The Keras policy: bfloat16 on hardware that has it, unless TFUNROLL_PRECISION says which."""
    native = "bfloat16" if _has_native_bfloat16() else "float32"
    precision = _forced.get() or os.environ.get("TFUNROLL_PRECISION", native)
    if precision not in POLICIES:
        raise InputError(f"TFUNROLL_PRECISION must be float32 or bfloat16, not {precision!r}")
    return POLICIES[precision]


@contextmanager
def forced_precision(precision: str) -> Iterator[None]:
    """Networks made or loaded in this context compute in `precision`, whatever the hardware."""
    token = _forced.set(precision)
    try:
        yield
    finally:
        _forced.reset(token)


@functools.cache
def _has_native_bfloat16() -> bool:
    if keras.backend.backend() != "tensorflow":
        return any(not name.startswith("cpu") for name in keras.distribution.list_devices())
    import tensorflow as tf

    if gpus := tf.config.list_physical_devices("GPU"):
        details = map(tf.config.experimental.get_device_details, gpus)
        return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)
    return bool(__cpu_features__.get("AVX512BF16"))
