import numpy as np
import pytest

from tfunroll.errors import InputError
from tfunroll.io import read_image, write_image


def noise(shape, dtype="uint8"):
    top = np.iinfo(dtype).max if np.dtype(dtype).kind in "ui" else 1
    return (np.random.default_rng(0).random(shape) * top).astype(dtype)


def rewrite(path, suffix=None):
    target = path.with_name(f"copy{suffix or path.suffix}")
    write_image(target, read_image(path))
    return target


def assert_refused(path, cause):
    with pytest.raises(InputError, match=cause) as caught:
        read_image(path)
    assert str(path) in str(caught.value)
    assert "\n" not in str(caught.value)
