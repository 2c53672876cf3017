import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

import tfunroll
from tfunroll.simulate.masks import MASKS, as_mask
from tfunroll.simulate.scanner import random_coils, random_phase

SIDES = st.integers(60, 130)


@pytest.mark.parametrize("kind", MASKS)
@given(rows=SIDES, columns=SIDES, percentage=st.integers(12, 100))
def test_a_mask_hits_its_rate_and_samples_the_centre(kind, rows, columns, percentage):
    mask = as_mask(f"{kind}:{percentage}", (rows, columns), np.random.default_rng(0))
    assert mask.shape == (rows, columns) and mask.dtype == bool
    assert mask.mean() == pytest.approx(percentage / 100, abs=0.012)
    assert mask[rows // 2 - 1 : rows // 2 + 1, columns // 2 - 1 : columns // 2 + 1].all()


def test_poisson_disc_samples_keep_their_distance(rng):
    def outer_spacing(kind):
        points = np.argwhere(as_mask(f"{kind}:12", (128, 128), rng))
        outer = points[np.hypot(*(points - 64).T) > 45]
        return KDTree(outer).query(outer, 2)[0][:, 1].min()

    assert outer_spacing("poisson") > 2 > outer_spacing("variable-density")


def test_lines_are_whole_columns_around_a_calibration_centre(rng):
    for kind in ("random-lines", "equispaced-lines"):
        mask = as_mask(f"{kind}:25", (10, 368), rng)
        assert (mask == mask[0]).all() and mask[0, 170:199].all() and mask[0].sum() == 92
    assert set(np.diff(np.flatnonzero(mask[0, :170]))) <= {5, 6}


def test_radial_masks_are_like_the_published_ones(data, rng):
    published = as_mask(data / "mri/masks/radial_20.npy", (256, 256), rng)
    ours = as_mask("radial:20", (256, 256), rng)
    for half in (20, 60):
        middle = np.s_[128 - half : 128 + half, 128 - half : 128 + half]
        assert ours[middle].mean() == pytest.approx(published[middle].mean(), abs=0.06)


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("spiral:20", "neither a file nor"),
        ("radial", "needs the percentage"),
        ("radial:0.2", "from 2 to 100 percent"),
        ("poisson:101", "from 2 to 100 percent"),
        ("random-lines:3", "impossible at 8x8"),
    ],
)
def test_impossible_masks_are_refused_by_name(description, message, rng):
    with pytest.raises(tfunroll.InputError, match=message):
        as_mask(description, (8, 8), rng)


def test_simulated_coils_and_phase_keep_the_magnitude(rng):
    maps = random_coils(5, (31, 40), rng)
    np.testing.assert_allclose(np.linalg.norm(maps, axis=0), 1, atol=1e-5)
    assert np.linalg.matrix_rank(maps.reshape(5, -1), tol=1) == 5
    np.testing.assert_allclose(np.abs(random_phase(rng.random((31, 40)), rng)), 1, atol=1e-5)
