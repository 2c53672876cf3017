import numpy as np

from tfunroll.layers import SymmetricDense


def dense(w, iterations=1, alpha=0.0):
    layer = SymmetricDense(len(w), iterations, alpha, dtype="float64")
    layer.build((None, len(w[0])))
    layer.kernel.assign(np.transpose(w))
    return layer
