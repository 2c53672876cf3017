import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=15, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of third-party data sets; tests that ask for it are skipped without it."""
    if "TFUNROLL_TEST_DATA" not in os.environ:
        pytest.skip("TFUNROLL_TEST_DATA is not set")
    return Path(os.environ["TFUNROLL_TEST_DATA"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)
