import gc
import os
from pathlib import Path

import filelock
import numpy as np
import pytest
import skimage.data
from click.testing import CliRunner
from hypothesis import settings

import serving.export
from tfunroll import runtime

# Tests compare results to rounding, which needs the same precision on every processor.
os.environ["TFUNROLL_PRECISION"] = "float32"
# Two processes share two cores, and idle threads would spin.
os.environ |= dict.fromkeys(["TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS"], "1")
runtime.start()
# Tracing makes many objects, and each collection would visit all of TensorFlow's.
gc.freeze()
gc.set_threshold(50_000)

import keras  # noqa: E402
import tensorflow as tf  # noqa: E402

from tfunroll.models.folder import cached_model  # noqa: E402
from tfunroll.models.presets import Architecture  # noqa: E402
from tfunroll.models.unrolled import UnrolledNetwork  # noqa: E402

# Most graphs here run a few times, and Grappler takes longer than that. The C++ loader, and the
# commands that run in a process of their own, keep it.
tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")

SLOWEST = "export", "training_distributed", "training", "study_runs", "training_inverse", "study"


def pytest_collection_modifyitems(items):
    """The longest files go first, so that the processes finish together."""
    ranks = {f"test_{name}": rank for rank, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: ranks.get(item.path.stem, len(ranks)))


@pytest.fixture(scope="session")
def data():
    """The folder of third-party data sets; tests that ask for it are skipped without it."""
    if "TFUNROLL_TEST_DATA" not in os.environ:
        pytest.skip("TFUNROLL_TEST_DATA is not set")
    return Path(os.environ["TFUNROLL_TEST_DATA"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def camera():
    """A grey photograph that no shipped model has seen, as float32 on the 0–255 scale."""
    return skimage.data.camera()[60:380, 100:420].astype(np.float32)


@pytest.fixture(scope="session")
def astronaut():
    return skimage.data.astronaut()[:256, 100:356].astype(np.float32)


@pytest.fixture(scope="session")
def shipped():
    return cached_model("denoise")


@pytest.fixture(scope="session")
def exports(tmp_path_factory, worker_id):
    """Every shipped model as exported, once for all of pytest's processes."""
    base = tmp_path_factory.getbasetemp()
    out = (base if worker_id == "master" else base.parent) / "exports"
    with filelock.FileLock(out.with_suffix(".lock")):
        if not (out / "models.config").exists():
            run = CliRunner().invoke(serving.export.main, ["--all", "--out", str(out)])
            assert run.exit_code == 0, run.output
    return out


@pytest.fixture(scope="module")
def without_exports():
    """For tests of training alone: exporting takes longer than their runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfunroll.training.tensorflow_run.export", lambda *_: None)
        yield


@pytest.fixture
def small_network():
    """Makes untrained networks that are quick to run."""

    def make(**changes):
        keras.utils.set_random_seed(0)
        return UnrolledNetwork(Architecture(**{"width": 8} | changes))

    return make
