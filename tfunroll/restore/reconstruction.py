"""`tfunroll.reconstruct`"""

from functools import partial

import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.io.planes import check_pixels, check_sigma
from tfunroll.models.folder import Model, cached_model
from tfunroll.models.served import Served
from tfunroll.models.tiles import Tiling
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.noise.description import WhiteNoise
from tfunroll.noise.equivalent import equivalent_noise
from tfunroll.operators import Downsampling, Identity, Operator, check_adjoint
from tfunroll.operators.base import LinearMap, as_operator
from tfunroll.operators.blur import Blur
from tfunroll.restore.compiled import invert
from tfunroll.restore.denoising import denoise
from tfunroll.restore.inverse import Inversion, Solver
from tfunroll.restore.result import Result
from tfunroll.runtime import check_not_forked
from tfunroll.types import Array

UNMEASURED = "the noise behind this operator cannot be measured; give sigma"


def reconstruct(y: Array, operator: LinearMap, model: Model, sigma: float | None = None) -> Result:
    """Restore the image behind y = Φx + noise, for any Φ with a `forward` and an `adjoint`.

    `y` is one measurement, without the batch axis that the operator works on. A 2-D `y` gets a
    channel axis if need be, and gives a 2-D image. `sigma` is the noise's standard deviation. By
    default it is estimated for the built-in operators, and is otherwise the one level that the
    model was trained at, if there is one, or zero.
    """
    y = np.array(y)
    check_not_forked()
    check_pixels(y)
    check_sigma(sigma)
    if isinstance(model, Served):
        raise InputError("a server cannot run your operator; give a model that is on this machine")
    network = model if isinstance(model, UnrolledNetwork) else cached_model(model or "deblur")
    if isinstance(operator, Identity) and network.card and network.card.task == "denoise":
        return denoise(y, sigma, network)
    if network.card and network.card.task == "denoise":
        raise InputError("a denoiser cannot invert an operator; train with fit(operator=...)")
    phi = as_operator(operator)
    measurement, start = _fitted(y, phi)
    check_adjoint(phi, start.shape)
    if network.architecture.complex_valued and start.shape[-1] != 2:
        raise InputError("an MRI model restores images with two channels: real and imaginary")
    contrast = contrast_of(start)

    def solver(_: Array, level: float) -> Solver:
        return Solver(partial(invert, network, phi, level, contrast), Tiling())

    def find_noise(values: Array) -> WhiteNoise:
        return _noise(values, phi, network, 255 if y.dtype == np.uint8 else float(np.ptp(start)))

    view = np.empty(phi.visible(start).shape[1:], y.dtype)
    restored = view[..., 0] if y.ndim == 2 and view.shape[-1] == 1 else view
    inversion = Inversion(solver, find_noise, np.asarray)
    return inversion.restore([measurement], [view], restored, sigma)


def _fitted(y: Array, phi: Operator) -> tuple[Array, Array]:
    """`y` in the shape that the operator gives its measurements, and the first estimate."""
    cause = None
    for measurement in [y[..., None], y] if y.ndim == 2 else [y]:
        try:
            start = phi.start(ops.convert_to_tensor(measurement[None], "float32"))
            if len(start.shape) == 4 and phi.forward(start).shape == (1, *measurement.shape):
                return measurement, ops.convert_to_numpy(start)
        except Exception as error:  # The user's code can raise anything.
            cause = error
    raise InputError(
        f"the operator does not map a measurement of shape {y.shape} to a batch of one "
        "(height, width, channels) image and back"
    ) from cause


def _noise(values: Array, phi: Operator, network: UnrolledNetwork, white: float) -> WhiteNoise:
    if isinstance(phi, Blur | Downsampling):
        return equivalent_noise(values)
    trained_at = network.card and network.card.training.get("recipe", {}).get("sigma")
    return WhiteNoise((trained_at or 0) * white / 255, doubt=UNMEASURED, tolerance=np.inf)
