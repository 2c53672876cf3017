"""Names for the array types that annotations share."""

from typing import Any

import numpy.typing as npt

# A tensor of whichever backend Keras runs on; the backends share no base class.
Tensor = Any
Array = npt.NDArray[Any]
Shape = tuple[int | None, ...]
Example = dict[str, Tensor]
"""A training batch: the network's inputs, and whatever the loss compares its output with."""
