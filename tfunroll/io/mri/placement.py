"""Where slices lie in the patient. DICOM and ISMRMRD count millimetres left, back and up (LPS)."""

import numpy as np

from tfunroll.types import Array

_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])
UNPLACED = "slices not evenly stacked, so no orientation"


def heights_of(positions: Array, directions: Array) -> Array | None:
    """Along the normal, for (slices, 3) and (slices, 2, 3). None unless the slices are parallel."""
    if np.ptp(directions, axis=0).max() > 1e-3:
        return None
    normal = np.cross(*directions[0])
    if not normal.any():
        normal = np.eye(3)[np.ptp(positions, axis=0).argmax()]
    return positions @ normal


def step_between(positions: Array) -> Array | None:
    """From one of several sorted slices to the next. None unless they are evenly spaced."""
    steps = np.diff(positions, axis=0)
    step = steps.mean(axis=0)
    return step if np.abs(steps - step).max() < 0.02 * np.linalg.norm(step) else None


def affine_of(steps: Array, voxel: Array, position: Array) -> Array | None:
    """NIfTI's affine, from the steps along the three axes and the position of one voxel."""
    if not np.isfinite([*steps, position]).all() or not abs(np.linalg.det(steps)) > 1e-12:
        return None
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = steps.T, position - voxel @ steps
    return _LPS_TO_RAS @ affine
