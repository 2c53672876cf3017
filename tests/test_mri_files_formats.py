"""Formats with headers, written by their own libraries, and files as their authors wrote them."""

import sys

import h5py
import ismrmrd
import nibabel
import numpy as np
import pydicom
import pytest
import scipy.io
from PIL import Image

from tfunroll.errors import InputError
from tfunroll.io.mri import list_scans, open_scan, read_mask, write_images

HEADER = """<?xml version="1.0"?><ismrmrdHeader xmlns="http://www.ismrm.org/ISMRMRD">
<subjectInformation><patientName>Doe^Jane</patientName></subjectInformation><encoding>
<encodedSpace><matrixSize><x>32</x><y>20</y><z>{depth}</z></matrixSize>
<fieldOfView_mm><x>64</x><y>30</y><z>4.5</z></fieldOfView_mm></encodedSpace>
<reconSpace><matrixSize><x>16</x><y>20</y><z>1</z></matrixSize>
<fieldOfView_mm><x>32</x><y>30</y><z>3</z></fieldOfView_mm></reconSpace>
<trajectory>{trajectory}</trajectory><encodingLimits><kspace_encoding_step_1>
<minimum>0</minimum><maximum>15</maximum><center>8</center></kspace_encoding_step_1></encodingLimits>
<parallelImaging><calibrationMode>{mode}</calibrationMode></parallelImaging>
</encoding></ismrmrdHeader>"""


def header(depth=1, trajectory="cartesian", mode="embedded"):
    return HEADER.format(depth=depth, trajectory=trajectory, mode=mode).encode()


@pytest.fixture
def kspace(rng):
    """Noise, so that only a header can say what it is: 2 slices, 3 coils, 16 lines of 20."""
    values = rng.normal(size=(2, 3, 32, 16, 2)).astype(np.float32).view(np.complex64)[..., 0]
    return np.pad(values, [(0, 0)] * 3 + [(2, 2)])


def everything(scan):
    return np.array([scan.kspace(index) for index in range(len(scan))])


@pytest.mark.parametrize("coils", [0, slice(None)], ids=["single-coil", "multi-coil"])
def test_fastmri_files(tmp_path, kspace, coils):
    path, lines = tmp_path / "file1.h5", np.arange(20) % 2 == 0
    expected = kspace[:, coils].reshape(2, -1, 32, 20)
    with h5py.File(path, "w") as file:
        file["kspace"] = kspace[:, coils]
    np.testing.assert_array_equal(everything(open_scan(path)), expected)
    with h5py.File(path, "a") as file:
        file["reconstruction_rss"] = np.ones((2, 18, 18))
    assert open_scan(path).crop == (18, 18)
    with h5py.File(path, "a") as file:
        file["ismrmrd_header"], file["mask"] = header(), lines.astype(np.float32)
    scan = open_scan(path)
    np.testing.assert_array_equal(everything(scan), expected * lines)
    assert (scan.crop, scan.voxel_size) == ((16, 20), (2, 1.5, 3))


def readout(samples, line, *flags, centre=16, discard=0, **counters):
    acquisition = ismrmrd.Acquisition.from_array(np.ascontiguousarray(samples))
    acquisition.center_sample, acquisition.discard_pre = centre, discard
    for name, value in (counters | {"kspace_encode_step_1": line}).items():
        setattr(acquisition.idx, name, value)
    for flag in flags:
        acquisition.set_flag(getattr(ismrmrd, f"ACQ_IS_{flag}"))
    return acquisition


def open_readouts(folder, readouts, **changes):
    with ismrmrd.Dataset(folder / "raw.mrd", mode="w") as dataset:
        dataset.write_xml_header(header(**changes))
        for each in readouts:
            dataset.append_acquisition(each)
    return open_scan(folder / "raw.mrd")


def test_ismrmrd_slices_contrasts_and_averages(tmp_path, kspace):
    junk = np.ones((3, 50), np.complex64)
    readouts = [readout(junk, 0, "NOISE_MEASUREMENT"), readout(junk, 8, "PHASECORR_DATA")]
    for line, average, at in np.ndindex(16, 2, 2):
        samples = kspace[at, ..., line + 2] * (0.5 + average)
        readouts.append(readout(samples, line, slice=at, average=average))
        if not average:
            readouts.append(readout(samples[:, ::-1], line, "REVERSE", slice=at, contrast=1))
    scan = open_readouts(tmp_path, readouts)
    np.testing.assert_allclose(everything(scan), np.concatenate([kspace, kspace / 2]), atol=1e-6)
    assert (scan.volumes, scan.crop, scan.voxel_size) == (2, (16, 20), (2, 1.5, 3))
    assert {"2 contrasts", "2 slices", "2 averages", "3 coils"} <= set(scan.assumptions)


def test_ismrmrd_partial_echoes_are_placed_by_their_centre(tmp_path, kspace):
    readouts = [readout(kspace[0, :, 6:, n + 2], n, centre=10, discard=2) for n in range(16)]
    kspace[:, :, :8] = 0
    np.testing.assert_array_equal(everything(open_readouts(tmp_path, readouts)), kspace[:1])


@pytest.mark.parametrize("mode", ["embedded", "separate"])
def test_ismrmrd_calibration_lines(tmp_path, kspace, mode):
    image, reference = kspace * (np.arange(20) % 2 == 0), kspace * (abs(np.arange(20) - 10) < 3)
    readouts = [readout(image[0, ..., n + 2], n) for n in range(0, 16, 2)]
    readouts += [readout(reference[1, ..., n + 2], n, "PARALLEL_CALIBRATION") for n in range(6, 11)]
    scan = open_readouts(tmp_path, readouts, mode=mode)
    if mode == "separate":
        np.testing.assert_array_equal(scan.calibration(0), reference[1])
    else:
        image[0, ..., [9, 11]] = reference[1, ..., [9, 11]]
    np.testing.assert_array_equal(scan.kspace(0), image[0])


@pytest.mark.parametrize("name", ["a.nii", "A.NII.GZ"])
def test_nifti_keeps_its_values_geometry_and_volumes_and_nothing_else(tmp_path, rng, name):
    values = rng.integers(0, 900, (9, 8, 3, 2), np.int16)
    affine = np.array([[0, -2, 0, 10], [0.5, 0, 0, 20], [0, 0, 3, 30], [0, 0, 0, 1]])
    image = nibabel.Nifti1Image(values, affine)
    image.header["descrip"] = b"Doe^Jane"
    image.to_filename(tmp_path / name)
    scan = open_scan(tmp_path / name)
    assert scan.voxel_size == (0.5, 2, 3)
    write_images(tmp_path / "out.nii", np.array([scan.images(i)[0] for i in range(6)]), scan)
    written = nibabel.load(tmp_path / "out.nii")
    np.testing.assert_array_equal(written.dataobj, values)
    np.testing.assert_array_equal(written.affine, affine)
    assert b"Jane" not in (tmp_path / "out.nii").read_bytes()


def test_a_dicom_series_is_sorted_by_position_and_rescaled(tmp_path):
    for name, height in {"IM1": 8, "IM2": 0, "3.DCM": 4}.items():
        dataset = pydicom.Dataset()
        dataset.SOPClassUID, dataset.PixelSpacing = pydicom.uid.MRImageStorage, [0.5, 0.75]
        dataset.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        dataset.ImagePositionPatient = [0, 0, height]
        dataset.RescaleSlope, dataset.RescaleIntercept = 2, 1
        dataset.set_pixel_data(np.full((6, 5), height, np.uint16), "MONOCHROME2", 12)
        dataset.save_as(tmp_path / name, enforce_file_format=True)
    scan = open_scan(tmp_path)
    assert (scan.shape, scan.voxel_size) == ((3, 1, 6, 5), (0.5, 0.75, 4))
    assert [scan.images(index).mean() for index in range(3)] == [1, 9, 17]
    assert open_scan(tmp_path / "IM1").images(0).mean() == 17


def test_each_output_format_is_read_by_its_own_library(tmp_path, kspace):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["kspace"], file["ismrmrd_header"] = kspace, header()
    scan, images = open_scan(tmp_path / "in.h5"), 1e-6 * kspace[0]
    for suffix in ("npy", "cfl", "h5", "nii.gz", "png"):
        write_images(tmp_path / f"out.{suffix}", images, scan)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), images)
    sizes = list(map(int, (tmp_path / "out.hdr").read_text().splitlines()[1].split()))
    bart = np.fromfile(tmp_path / "out.cfl", np.complex64).reshape(sizes, order="F")
    np.testing.assert_array_equal(np.moveaxis(bart, 13, 0).squeeze(), images)
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file) == ["reconstruction"] and not file.attrs
        np.testing.assert_array_equal(file["reconstruction"], abs(images))
    nifti = nibabel.load(tmp_path / "out.nii.gz")
    np.testing.assert_array_equal(nifti.dataobj, abs(images).transpose(1, 2, 0))
    assert nifti.header.get_zooms() == (2, 1.5, 3) and nifti.header["sform_code"] == 0
    sheet = np.asarray(Image.open(tmp_path / "out.png"))
    assert sheet.shape == (64, 40)
    np.testing.assert_allclose(sheet[32:, :20], 255 * abs(images[2]) / abs(images).max(), atol=0.51)

    with pytest.raises(InputError, match="NaN"):
        write_images(tmp_path / "out.npy", images * np.nan, scan)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), images)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    (tmp_path / "a.nii").write_bytes(bytes(400))
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(InputError, match=r"nibabel.*\[mri\]"):
        open_scan(tmp_path / "a.nii")


def test_real_files_open_as_what_they_are(data):
    scans = {path.name: open_scan(path) for path in list_scans(data / "mri/original")}
    assert {name: (scan.shape, scan.stored_as_image) for name, scan in scans.items()} == {
        "Brain_cdata1.mat": ((1, 1, 256, 256), True),
        "T2_single_channel.mat": ((1, 1, 256, 340), False),
        "cartesian_ksp.npy": ((1, 8, 230, 180), False),
        "ch2.nii.gz": ((181, 1, 181, 217), True),
        "full.cfl": ((1, 8, 230, 180), False),
        "grappa2_1rep.h5": ((1, 4, 256, 256), False),
        "ksp.cfl": ((1, 8, 180, 230), False),
        "siat_15.mat": ((1, 1, 256, 256), True),
    } | {f"N2D_022{number}.dcm": ((1, 1, 384, 274), True) for number in (1, 2, 3)}
    assert not any("corner" in note for scan in scans.values() for note in scan.assumptions)
    assert scans["grappa2_1rep.h5"].kspace(0).any(axis=(0, 1)).sum() == 142
    # Its noise scan is stored some 270 times weaker than the noise in its corners.
    corners = scans["grappa2_1rep.h5"].kspace(0)[:, :16, :32:2]
    assert scans["grappa2_1rep.h5"].noise.std() == pytest.approx(corners.std(), rel=0.1)


def test_real_masks(data):
    for path in (data / "mri/masks").iterdir():
        np.testing.assert_array_equal(read_mask(path, (256, 256)), np.fft.fftshift(np.load(path)))
    path = data / "mri/original/T2_single_channel.mat"
    for name in ("kMaskPFACS2", "kMaskRand2", "kMaskRandACS2", "kMaskUnACS2"):
        expected = scipy.io.loadmat(path)[name]
        np.testing.assert_array_equal(read_mask(path, (256, 340), name), expected)
