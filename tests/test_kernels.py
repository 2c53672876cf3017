import numpy as np
import pytest
import scipy.io
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tfunroll import InputError
from tfunroll.operators.blur import trimmed
from tfunroll.simulate.kernels import RANDOM_SIDE, as_kernel, random_kernel

KERNEL = np.array([[0.5, 2, 0], [1.5, 4, 0.25]])


def moments(kernel):
    """The mean and covariance of (rightwards, upwards)."""
    rows, columns = np.indices(kernel.shape) - np.reshape(kernel.shape, (2, 1, 1)) // 2
    points = np.stack([columns.ravel(), -rows.ravel()])
    return points @ kernel.ravel(), np.cov(points, aweights=kernel.ravel(), bias=True)


def test_a_gaussian_is_scipys():
    impulse = np.pad([[1.0]], 7)
    expected = scipy.ndimage.gaussian_filter(impulse, 1.6, radius=7, mode="constant")
    np.testing.assert_allclose(as_kernel("gaussian:1.6"), expected, atol=1e-7)


def test_a_disk_has_its_area():
    assert 1 / as_kernel("disk:3").max() == pytest.approx(9 * np.pi, rel=0.01)


@pytest.mark.parametrize(
    ("description", "variance"), [("motion:15,30", 15**2 / 12), ("Gaussian: 3, 1, 30", 9)]
)
def test_angles_turn_anticlockwise(description, variance):
    mean, covariance = moments(as_kernel(description))
    spreads, axes = np.linalg.eigh(covariance)
    np.testing.assert_allclose(mean, 0, atol=1e-5)
    assert spreads[1] == pytest.approx(variance, rel=0.06)
    assert np.degrees(np.arctan(axes[1, 1] / axes[0, 1])) == pytest.approx(30, abs=1)


def test_a_level_streak_is_a_box():
    np.testing.assert_allclose(trimmed(as_kernel("motion:5")), np.full((1, 5), 0.2), atol=1e-7)


@given(st.integers(0, 10**6))
def test_random_kernels_are_blurs(seed):
    kernel = random_kernel(np.random.default_rng(seed))
    assert kernel.shape == (RANDOM_SIDE, RANDOM_SIDE) and kernel.min() >= 0
    assert kernel.sum() == pytest.approx(1)


@given(st.lists(st.integers(0, 4), min_size=4, max_size=4))
def test_trimming_keeps_the_centre(margins):
    kernel = np.pad(KERNEL, np.reshape(margins, (2, 2))).astype(np.float32)
    image = np.random.default_rng(0).normal(size=(12, 12))
    results = [scipy.ndimage.convolve(image, np.asarray(k)) for k in (kernel, trimmed(kernel))]
    np.testing.assert_allclose(*results)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# saved by NumPy\n5e-1  2 0\n 1.5 4 .25\n", "ascii"),
        ("0.5, 2, 0\r\n1.5, 4, 0.25\r\n\r\n", "utf-8-sig"),
        ("0,5;2;0;\n1,5;4;0,25;\n;;;\n", "ascii"),
        ('"0,5",2,0\n"1,5",4,"0,25"\n', "ascii"),
        ("0.5\t2\t0\r\n1.5\t4\t0.25\r\n", "utf-16"),
        ("sep=;\n0,5;2;0\n1,5;4;0,25\n", "ascii"),
        ("PSF of lens 2,,\n,,\n50%,2,FALSE\n1.5,4,25%\n", "ascii"),
        ("０．５，２，０\n１．５，４，０．２５\n", "utf-8"),
    ],
)
def test_text_as_people_save_it(text, encoding, tmp_path):
    (tmp_path / "psf.CSV").write_bytes(text.encode(encoding))
    np.testing.assert_allclose(as_kernel(tmp_path / "psf.CSV"), KERNEL / KERNEL.sum())


def test_arrays_and_pictures(tmp_path):
    np.save(tmp_path / "psf.npy", KERNEL * 1e-30)
    scipy.io.savemat(tmp_path / "psf.mat", {"f": KERNEL, "size": 3})
    Image.fromarray((KERNEL * 40).astype(np.uint8)).convert("RGB").save(tmp_path / "psf.png")
    for kernel in [*tmp_path.iterdir(), KERNEL.tolist()]:
        np.testing.assert_allclose(as_kernel(kernel), KERNEL / KERNEL.sum())


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (np.zeros((0, 3)), "empty"),
        (np.zeros((3, 3)), "all zero"),
        ([[1, np.nan]], "NaN"),
        ([[1, -1]], "sums to zero"),
        ([[1, 2], [3]], "differ in length"),
        (np.ones((3, 3, 3)), "3-D"),
        (np.ones((3, 3), complex), "real numbers"),
        (np.ones((513, 3)), "too large"),
        ("gaussian:1e9", "larger than"),
        ("gaussian:0", "positive"),
        ("motion:nan,3", "finite"),
        ("gaussian", "gaussian:SIGMA"),
        ("disk:1,2", "disk:RADIUS"),
        ("missing.npy", "No such file"),
    ],
)
def test_bad_kernels_are_named(kernel, message):
    with pytest.raises(InputError, match=message):
        as_kernel(kernel)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("a,b\n1,2\n", "line 1 has 'a'"),
        ("x value\n-1 2\n1 2\n", "line 1 has 'x'"),
        ("#DIV/0!,2\n5,2\n5,3\n", "line 1 has '#DIV/0!'"),
        ("Title\n5,2,#N/A\n5,3,#N/A\n", "line 2 has '#N/A'"),
        ("0,1,2\n1,4,1\n", "first row counts up"),
        ('"1" .1 .2\n"2" .2 .4\n"3" .1 .2\n', "first column counts up"),
        ("0,25\n0,5\n0,25\n", "comma in 0,25"),
        ("100\t1,200\t100\n", "comma in 1,200"),
        ("".join(f"{x},{y},.1\n" for x in range(3) for y in range(3)), "x, y and value"),
        ("1,2\n\n1\n", "line 3 has 1 values"),
    ],
)
def test_unclear_tables_are_named(text, message, tmp_path):
    (tmp_path / "psf.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        as_kernel(tmp_path / "psf.csv")


def test_a_kernel_drawn_in_alpha_is_not_read_as_a_box(tmp_path):
    Image.fromarray(np.uint8(255 * np.dstack([np.ones((5, 5)), np.eye(5)]))).save(
        tmp_path / "k.png"
    )
    with pytest.raises(InputError, match="transparent"):
        as_kernel(tmp_path / "k.png")


def test_a_pickled_kernel_is_never_loaded(tmp_path):
    np.save(tmp_path / "psf.npy", np.array([[{}]]))
    with pytest.raises(InputError, match="Python objects"):
        as_kernel(tmp_path / "psf.npy")


@pytest.mark.parametrize(("level", "noise"), [(4, 1.5), (100, 3), (0, 1), (20, 0)])
@pytest.mark.parametrize("corner", [(25, 25), (8, 40)])
def test_a_photographed_point_loses_its_background_and_its_place(level, noise, corner, rng):
    true, frame = as_kernel("gaussian:1.7"), np.zeros((65, 65))
    frame[corner[0] :, corner[1] :][:15, :15] = 200 * true / true.max()
    found = as_kernel(np.rint(rng.normal(frame + level, noise)).clip(0))
    rows, columns = (slice(side // 2 - 7, side // 2 + 8) for side in found.shape)
    assert np.abs(found[rows, columns] - true).sum() < 0.1 and found[rows, columns].sum() > 0.98


def test_exact_kernels_keep_their_halos_and_tails(rng):
    radius = np.hypot(*np.mgrid[-25:26, -25:26])
    exact = [1 / (1 + radius**2), np.exp(-(radius**2) / 200), np.sinc(radius / 3) ** 2]
    for kernel in [*exact, np.ones((15, 15)), *(random_kernel(rng) for _ in range(200))]:
        np.testing.assert_allclose(as_kernel(kernel), kernel / kernel.sum(), atol=1e-7)
