"""The degrees of freedom of symmetric residual units: path sparsity, its bound, and limits."""

from tfunroll import runtime

runtime.start()
