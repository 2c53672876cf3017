"""Reading and writing MRI files. Nothing here imports TensorFlow."""

from tfunroll.io.mri.files import list_scans, open_scan
from tfunroll.io.mri.fourier import to_images, to_kspace
from tfunroll.io.mri.masks import read_mask
from tfunroll.io.mri.scan import Hints, Scan

__all__ = ["Hints", "Scan", "list_scans", "open_scan", "read_mask", "to_images", "to_kspace"]
