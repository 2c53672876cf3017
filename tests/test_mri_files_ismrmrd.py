"""ISMRMRD files: where samples belong in k-space, and where voxels belong in the patient."""

import nibabel
import numpy as np
import pytest
from raw_scans import coil_images, encoding, fft, readout, sampled_at, spokes, write_ismrmrd
from scipy.spatial.transform import Rotation

from tfunroll.errors import InputError
from tfunroll.io.mri import open_scan, open_trajectory, with_calibration, write_images

IMAGES = coil_images(24, 20)
KSPACE = fft(IMAGES)
OBLIQUE = Rotation.from_euler("xyz", [20, -35, 110], degrees=True).as_matrix()
CENTRE = np.array([12.0, -30, 7])


@pytest.fixture
def opened(tmp_path):
    def write_and_open(readouts, *encodings, **options):
        return open_scan(write_ismrmrd(tmp_path / "raw.h5", readouts, *encodings, **options))

    return write_and_open


@pytest.fixture
def nifti_of(tmp_path):
    def write_and_load(scan):
        plain = np.array([np.linalg.norm(scan.images(at), axis=0) for at in range(len(scan))])
        write_images(tmp_path / "out.nii", scan.cropped(plain), scan)
        return nibabel.load(tmp_path / "out.nii", mmap=False)

    return write_and_load


def lines(kspace, *flags, numbers=None, offset=0, **options):
    numbers = range(kspace.shape[-1]) if numbers is None else numbers
    return [readout(kspace[..., n], n + offset, *flags, **options) for n in numbers]


def placed(position, directions=OBLIQUE):
    names = "read_dir", "phase_dir", "slice_dir"
    return {"position": position, **dict(zip(names, directions, strict=True))}


def point_source(offset, sizes, fields, sign=-1):
    """The signal of a point that lies `offset` millimetres along the encoded directions."""
    steps = np.meshgrid(*(np.arange(size) - size // 2 for size in sizes), indexing="ij")
    return np.exp(sign * 2j * np.pi * np.tensordot(np.divide(offset, fields), steps, 1))[None]


def brightest_in_lps(nifti):
    voxel = np.unravel_index(nifti.get_fdata().argmax(), nifti.shape)[:3]
    assert nifti.header["qform_code"] == nifti.header["sform_code"] == 1
    np.testing.assert_allclose(nifti.get_qform(), nifti.get_sform(), atol=1e-4)
    return nibabel.affines.apply_affine(nifti.affine, voxel) * [-1, -1, 1]


@pytest.mark.parametrize(("vendor", "sign"), [(None, -1), ("SIEMENS", 1)])
@pytest.mark.parametrize("handedness", [1, -1])
def test_interleaved_slices_are_put_where_they_lie(opened, nifti_of, vendor, sign, handedness):
    directions, readouts = OBLIQUE * [[1], [1], [handedness]], []
    for index, place in enumerate([1, 3, 0, 2]):
        signal = (1, 2, 9, 4)[place] * point_source((6, -3), (16, 7), (32, 10.5), sign)
        head = placed(CENTRE + 4.5 * place * directions[2], directions)
        readouts += lines(signal, slice=index, head=head)
    header = encoding((16, 7), (9, 7), [(32, 10.5, 3), (18, 10.5, 3)])
    nifti = nifti_of(opened(readouts, header, vendor=vendor))
    np.testing.assert_allclose(nifti.get_fdata().max((0, 1)) / 112**0.5, [1, 2, 9, 4], rtol=1e-5)
    np.testing.assert_allclose(nifti.header.get_zooms(), (2, 1.5, 4.5), rtol=1e-5)
    np.testing.assert_allclose(brightest_in_lps(nifti), CENTRE + (6, -3, 9) @ directions, atol=1e-3)


@pytest.mark.parametrize("turned", [False, True], ids=["uneven", "not parallel"])
def test_slices_that_make_no_grid_get_no_orientation(opened, nifti_of, turned):
    readouts = []
    for index, height in enumerate([9, 0, 2]):
        directions = np.roll(np.eye(3), index * turned, 0)
        readouts += lines(
            KSPACE * (1 + height), slice=index, head=placed((0, 0, height), directions)
        )
    scan = opened(readouts, encoding((24, 20)))
    nifti = nifti_of(scan)
    levels = nifti.get_fdata().max((0, 1))
    np.testing.assert_allclose(levels / levels.min(), [10, 1, 3] if turned else [1, 3, 10], 1e-5)
    assert nifti.header["sform_code"] == 0 and "no orientation" in scan.assumptions[-1]


@pytest.mark.parametrize(
    ("wanted", "field", "crop", "pitch"),
    [
        ((12, 20), (24, 20), (12, 20), (2, 1)),
        ((24, 40), (24, 20), (12, 20), (2, 1)),  # The scanner interpolates.
        ((12, 32), (24, 16), (12, 16), (2, 1)),  # Phase oversampling, too.
        ((12, 10), (48, 20), None, (2, 1)),  # A coarser image of all that was encoded.
        ((12, 20), (48, 20), (12, 20), (4, 1)),  # Oversampling that only the matrix tells of.
    ],
)
def test_oversampling_is_cropped_by_field_of_view(opened, wanted, field, crop, pitch):
    scan = opened(lines(KSPACE), encoding((24, 20), wanted, [(48, 20, 3), (*field, 3)]))
    assert (scan.crop, scan.voxel_size) == (crop, (*pitch, 3))


@pytest.mark.parametrize("matrix", [(24, 20), (18, 14)], ids=["whole", "as acquired"])
@pytest.mark.parametrize("in_limits", [False, True], ids=["center_sample", "limits"])
@pytest.mark.parametrize("first", [0, 6])
def test_partial_fourier_and_partial_echoes_are_placed(opened, matrix, in_limits, first):
    block = np.s_[:, first : first + 18, first : first + 14]
    limits = {1: (0, 13, 10 - first)} | ({0: (0, 17, 12 - first)} if in_limits else {})
    head = {"center_sample": 0 if in_limits else 12 - first}
    header = encoding(matrix, (24, 20), [(24, 20, 1)] * 2, limits)
    scan = opened(lines(KSPACE[block], head=head), header)
    expected = np.zeros_like(KSPACE)
    expected[block] = KSPACE[block]
    np.testing.assert_allclose(scan.kspace(0), expected, atol=1e-6)
    assert (scan.crop, scan.voxel_size) == (None, (1, 1, 1))


def test_a_centre_one_line_off_the_middle_keeps_the_size(opened):
    scan = opened(lines(np.roll(KSPACE, -1, -1)), encoding((24, 20), limits={1: (0, 19, 9)}))
    np.testing.assert_allclose(scan.images(0), IMAGES, atol=1e-5)


@pytest.mark.parametrize(
    ("offset", "mode", "space"),
    [(0, "separate", 0), (-6, "separate", 0), (-6, None, 0), (-6, "external", 1), (0, None, 1)],
)
def test_a_separate_reference_has_its_own_numbering_and_length(opened, offset, mode, space):
    reference = np.zeros_like(KSPACE)
    reference[:, 6:18, 6:14] = 3j * KSPACE[:, 6:18, 6:14]
    head = {"center_sample": 6, "encoding_space_ref": space}
    readouts = lines(KSPACE, numbers=range(0, 20, 2)) + lines(
        reference[:, 6:18], "PARALLEL_CALIBRATION", numbers=range(6, 14), offset=offset, head=head
    )
    own = encoding((12, 8), fields=[(24, 20, 1)] * 2, limits={1: (0, 7, 10 + offset)})
    scan = opened(readouts, encoding((24, 20), limits={1: (0, 19, 10)}, mode=mode), own)
    np.testing.assert_allclose(scan.calibration(0), reference, atol=1e-5)
    np.testing.assert_allclose(scan.kspace(0), KSPACE * (np.arange(20) % 2 == 0), atol=1e-6)


def test_a_reference_that_is_finer_than_the_image_is_cut(opened):
    readouts = lines(KSPACE[:, 7:17, 6:14]) + lines(KSPACE, "PARALLEL_CALIBRATION")
    scan = opened(readouts, encoding((10, 8), mode="separate"))
    np.testing.assert_allclose(scan.calibration(0), KSPACE[:, 7:17, 6:14], atol=1e-6)


def test_a_reference_scan_in_a_file_of_its_own(opened, tmp_path):
    readouts = lines(KSPACE[:, 6:18, 6:14], "PARALLEL_CALIBRATION")
    path = write_ismrmrd(tmp_path / "reference.h5", readouts, encoding((12, 8)))
    calibration = with_calibration(opened(lines(KSPACE), encoding((24, 20))), path).calibration(0)
    np.testing.assert_allclose(calibration[:, 6:18, 6:14], KSPACE[:, 6:18, 6:14], atol=1e-6)
    with pytest.raises(InputError, match="1 slice and 2 coils"):
        with_calibration(opened(lines(KSPACE[:2]), encoding((24, 20))), path)


@pytest.mark.parametrize("counter", ["repetition", "phase", "set"])
@pytest.mark.parametrize("step", [2, 3])
def test_calibration_is_gathered_over_time_for_each_slice_and_echo(opened, counter, step):
    readouts = [
        readout(
            (1 + at + 2 * echo) * KSPACE[..., n], n, slice=at, contrast=echo, **{counter: n % step}
        )
        for n, at, echo in np.ndindex(20, 2, 2)
        if counter != "set" or not echo
    ]
    scan, echoes = opened(readouts, encoding((24, 20))), 1 if counter == "set" else 2
    assert scan.volumes == step * echoes
    for index in range(len(scan)):
        assert scan.kspace(index).any(axis=(0, 1)).sum() <= 10
        level = 1 + index % (2 * echoes)
        np.testing.assert_allclose(scan.calibration(index), level * KSPACE, atol=1e-5)


def test_calibration_lines_of_the_first_repetition_serve_the_rest(opened):
    readouts = [
        each for n in (0, 1) for each in lines(KSPACE, numbers=range(0, 20, 2), repetition=n)
    ]
    readouts += lines(KSPACE, "PARALLEL_CALIBRATION", numbers=range(1, 20, 2))
    scan = opened(readouts, encoding((24, 20), mode="embedded"))
    assert scan.calibration(0) is None
    np.testing.assert_allclose(scan.calibration(1), KSPACE, atol=1e-6)


def test_the_noise_scan_is_brought_to_the_level_of_the_image(opened, rng):
    noise = rng.normal(size=(2, 3, 40, 2)) @ [1, 1j]
    readouts = [readout(each, 0, "NOISE_MEASUREMENT", head={"sample_time_us": 5}) for each in noise]
    for average in range(2):
        readouts += lines(KSPACE, average=average, head={"sample_time_us": 10})
    scan = opened(readouts, encoding((24, 20)))
    np.testing.assert_allclose(scan.noise, np.hstack(noise) / 2, rtol=1e-5)


@pytest.mark.parametrize("sigma", [0, 1])
def test_a_noise_scan_at_too_low_a_gain_is_raised_only_to_noise(opened, rng, sigma):
    noise, own = rng.normal(size=(2, 3, 128, 32, 2)) @ [1, 1j]
    signal = 1 / (1 + np.hypot(*np.ogrid[-64:64, -16:16])) ** 1.5
    readouts = [readout(1e-5 * noise[..., 0], 0, "NOISE_MEASUREMENT"), *lines(signal + sigma * own)]
    level = opened(readouts, encoding((128, 32))).noise.std() / 2**0.5
    assert level == pytest.approx(sigma or 1e-5, rel=0.15)


def partitions(kspace, mask, *flags, **options):
    return [
        readout(kspace[..., line, depth], line, *flags, kspace_encode_step_2=depth, **options)
        for line, depth in np.argwhere(mask)
    ]


def test_a_3d_scan_is_sliced_along_the_readout(opened):
    images = coil_images(12, 10, 8)
    mask = (np.indices((10, 8)).sum(0) % 2 == 0) & (np.arange(8) > 1)
    kspace, centre = fft(images, (1, 2, 3)), np.pad(np.ones((4, 4), bool), [(3, 3), (2, 2)])
    readouts = partitions(kspace[..., 2:], mask[:, 2:])
    readouts += partitions(kspace[..., 3:7, 2:6], np.ones((4, 4)), "PARALLEL_CALIBRATION")
    header = encoding((12, 10, 8), (6, 10, 8), limits={2: (0, 5, 2)}, mode="separate")
    scan = opened(readouts, header)
    assert scan.shape == (6, 3, 10, 8)
    for index in range(6):
        np.testing.assert_array_equal(scan.kspace(index).all(axis=0), mask)
        np.testing.assert_allclose(scan.kspace(index), fft(images[:, 3 + index]) * mask, atol=1e-5)
        expected = fft(images[:, 3 + index]) * centre
        np.testing.assert_allclose(scan.calibration(index), expected, atol=1e-5)


@pytest.mark.parametrize(("vendor", "sign"), [(None, -1), ("Siemens", 1)])
def test_a_3d_scan_is_written_as_readout_phase_and_partition(opened, nifti_of, vendor, sign):
    signal = point_source((4, -3, 3), (12, 7, 6), (24, 10.5, 18), sign)
    readouts = partitions(signal, np.ones((7, 6)), head=placed(CENTRE))
    header = encoding((12, 7, 6), (6, 7, 5), [(24, 10.5, 18), (12, 10.5, 15)])
    nifti = nifti_of(opened(readouts, header, vendor=vendor))
    assert nifti.shape == (6, 7, 5)
    np.testing.assert_allclose(nifti.header.get_zooms(), (2, 1.5, 3), rtol=1e-5)
    np.testing.assert_allclose(brightest_in_lps(nifti), CENTRE + (4, -3, 3) @ OBLIQUE, atol=1e-3)


POINTS = spokes(9, 32)
SIGNAL = sampled_at(POINTS, coil_images(16, 16))
RADIAL = encoding((32, 9), (16, 16), [(96, 48, 5), (48, 48, 5)], trajectory="radial")


def along(points, **options):
    return [readout(SIGNAL[:, n], n, points=points[n], **options) for n in range(9)]


@pytest.mark.parametrize("unit", [1, 2, 2 * np.pi, 16, 32, 1 / 3, 1000 / 3])
def test_a_trajectory_in_any_usual_unit(opened, unit):
    scan = opened(along(POINTS * unit), RADIAL)
    samples = scan.samples(0)
    np.testing.assert_allclose(samples.trajectory, POINTS, atol=1e-6)
    np.testing.assert_allclose(samples.kspace, SIGNAL, atol=1e-5)
    assert (scan.shape, scan.crop, scan.voxel_size) == ((1, 3, 32, 32), (16, 16), (3, 3, 5))
    with pytest.raises(InputError, match=r"raw\.h5: it is non-Cartesian"):
        scan.kspace(0)


def test_density_weights_and_discarded_samples(opened):
    weights = np.linalg.norm(POINTS, axis=-1, keepdims=True)
    readouts = along(np.concatenate([POINTS, weights], -1), head={"discard_post": 2})
    samples = opened(readouts, RADIAL).samples(0)
    np.testing.assert_allclose(samples.density, weights[:, :30, 0], atol=1e-6)
    np.testing.assert_allclose(samples.trajectory, POINTS[:, :30], atol=1e-6)


def test_a_trajectory_that_the_file_lacks_is_given(tmp_path):
    path = write_ismrmrd(tmp_path / "raw.h5", along([None] * 9), RADIAL)
    np.save(tmp_path / "path.npy", POINTS.T)
    samples = open_scan(path, trajectory=open_trajectory(tmp_path / "path.npy")).samples(0)
    np.testing.assert_allclose(samples.trajectory, POINTS, atol=1e-6)
    np.testing.assert_allclose(samples.kspace, SIGNAL, atol=1e-5)


@pytest.mark.parametrize(
    ("readouts", "header", "cause"),
    [
        (lambda: along([None] * 9), RADIAL, "give --trajectory"),
        (lambda: along(POINTS * 70), RADIAL, "no usual unit"),
        (lambda: along(POINTS[..., [0, 1, 0]]), RADIAL, "3-D"),
        (lambda: lines(KSPACE), encoding((24, 20), trajectory="epi"), "EPI"),
        (lambda: lines(KSPACE), encoding((24, 12)), "20 lines do not fit"),
        (lambda: lines(KSPACE), encoding((12, 20)), "24 samples do not fit"),
        (lambda: lines(KSPACE, "NOISE_MEASUREMENT"), encoding((24, 20)), "no imaging"),
    ],
)
def test_what_cannot_be_placed_is_refused(opened, readouts, header, cause):
    with pytest.raises(InputError, match=cause):
        opened(readouts(), header)
