"""DICOM series, written by pydicom."""

from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from scipy.spatial.transform import Rotation

from tfunroll.errors import InputError
from tfunroll.io.mri import open_scan, write_images

ALONG, DOWN, NORMAL = Rotation.from_euler("xyz", [20, -35, 110], degrees=True).as_matrix()
CORNER = np.array([12.0, -30, 7])


def item(**attributes):
    dataset = pydicom.Dataset()
    dataset.update(attributes)
    return dataset


def save(path, pixels, **attributes):
    dataset = item(SOPClassUID=pydicom.uid.MRImageStorage, **attributes)
    dataset.set_pixel_data(np.asarray(pixels, np.uint16), "MONOCHROME2", 12)
    dataset.save_as(path, enforce_file_format=True)


def position(place):
    return {"ImagePositionPatient": (CORNER + 4 * place * NORMAL).round(4).tolist()}


ORIENTATION = {"ImageOrientationPatient": np.r_[ALONG, DOWN].round(7).tolist()}
SPACING = {"PixelSpacing": [0.5, 0.75], "SliceThickness": 3}


def converted(source, folder):
    scan = open_scan(source)
    write_images(folder / "out.nii", np.array([scan.images(n)[0] for n in range(len(scan))]), scan)
    return nibabel.load(folder / "out.nii")


def assert_placed(nifti):
    found = nibabel.affines.apply_affine(nifti.affine, (5, 4, 2)) * [-1, -1, 1]
    np.testing.assert_allclose(found, CORNER + 2.5 * DOWN + 3 * ALONG + 8 * NORMAL, atol=1e-3)
    np.testing.assert_allclose(nifti.get_qform(coded=True)[0], nifti.affine, atol=1e-3)


@pytest.mark.parametrize(
    "keyword_and_values",
    [
        ("EchoTime", [9, 80]),
        ("EchoNumbers", [1, 2]),
        ("TemporalPositionIdentifier", [1, 2]),
        ("ImageType", [["ORIGINAL", "PRIMARY", part] for part in "MP"]),
    ],
    ids=lambda pair: pair[0],
)
def test_images_at_one_place_go_to_different_volumes(tmp_path, rng, keyword_and_values):
    keyword, values = keyword_and_values
    for number, (place, volume) in zip(rng.permutation(6), np.ndindex(3, 2), strict=True):
        tags = position(place) | ORIENTATION | SPACING | {keyword: values[volume]}
        pixels = np.full((6, 5), 10 * place + volume)
        save(tmp_path / f"IM{number}", pixels, InstanceNumber=int(number), **tags)
    nifti = converted(tmp_path, tmp_path)
    np.testing.assert_array_equal(nifti.dataobj[0, 0], [[0, 1], [10, 11], [20, 21]])
    assert_placed(nifti)
    (tmp_path / "IM3").unlink()
    with pytest.raises(InputError, match="from 1 to 2 images each"):
        open_scan(tmp_path)


@pytest.mark.parametrize("is_shared", [False, True])
def test_an_enhanced_file_is_sorted_and_rescaled_frame_by_frame(tmp_path, is_shared):
    def scaling(slope):
        return {"PixelValueTransformationSequence": [item(RescaleSlope=slope, RescaleIntercept=1)]}

    frames = [(place, echo) for place in (1, 2, 0) for echo in (1, 0)]
    own = [
        item(
            PlanePositionSequence=[item(**position(place))],
            MREchoSequence=[item(EffectiveEchoTime=10.0 + echo)],
            **({} if is_shared else scaling(2 + place)),
        )
        for place, echo in frames
    ]
    shared = item(
        PlaneOrientationSequence=[item(**ORIENTATION)],
        PixelMeasuresSequence=[item(**SPACING)],
        **(scaling(2) if is_shared else {}),
    )
    pixels = [np.full((6, 5), 10 * place + echo) for place, echo in frames]
    groups = {"PerFrameFunctionalGroupsSequence": own, "SharedFunctionalGroupsSequence": [shared]}
    save(tmp_path / "a.dcm", pixels, **groups)
    nifti, slopes = converted(tmp_path / "a.dcm", tmp_path), 2 if is_shared else [[2], [3], [4]]
    expected = np.multiply([[0, 1], [10, 11], [20, 21]], slopes) + 1
    np.testing.assert_array_equal(nifti.dataobj[0, 0], expected)
    assert_placed(nifti)


def test_echoes_stay_apart_without_positions(tmp_path):
    for number in range(4):
        save(tmp_path / f"IM{number}", [[number]], InstanceNumber=number, EchoTime=1 + number % 2)
    nifti = converted(tmp_path, tmp_path)
    np.testing.assert_array_equal(nifti.dataobj[0, 0], [[0, 1], [2, 3]])
    assert nifti.header["sform_code"] == 0


@pytest.mark.parametrize("coding", ["jpeg_ls_lossless", "jp2klossless", "RLE"])
def test_compressed_files_equal_the_plain_one(coding):
    samples = Path(pydicom.__file__).parent / "data/test_files"
    expected = pydicom.dcmread(samples / "MR_small.dcm").pixel_array
    np.testing.assert_array_equal(
        open_scan(samples / f"MR_small_{coding}.dcm").images(0)[0], expected
    )
