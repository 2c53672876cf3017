"""Reading and writing MRI files. Nothing here imports TensorFlow."""

from tfunroll.io.mri.calibration import with_calibration
from tfunroll.io.mri.files import list_scans, open_scan, open_trajectory, scans_at
from tfunroll.io.mri.fourier import to_images, to_kspace
from tfunroll.io.mri.masks import read_mask
from tfunroll.io.mri.scan import Hints, Scan
from tfunroll.io.mri.sensitivities import open_sensitivities
from tfunroll.io.mri.writing import check_output, write_images

__all__ = [
    "Hints",
    "Scan",
    "check_output",
    "list_scans",
    "open_scan",
    "open_sensitivities",
    "open_trajectory",
    "read_mask",
    "scans_at",
    "to_images",
    "to_kspace",
    "with_calibration",
    "write_images",
]
