"""`tfunroll.reconstruct`"""

import math
from dataclasses import replace

import numpy as np
from keras import ops

from tfunroll.errors import InputError
from tfunroll.models.folder import Model
from tfunroll.models.tiles import Tiling
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.noise.description import WhiteNoise
from tfunroll.noise.equivalent import equivalent_noise
from tfunroll.operators import Downsampling, Identity, Operator, check_adjoint
from tfunroll.operators.adapters import InParts, Normalised
from tfunroll.operators.base import LinearMap, as_operator
from tfunroll.operators.blur import Blur
from tfunroll.planes import check_pixels, check_sigma
from tfunroll.restore.compiled import invert
from tfunroll.restore.denoising import denoise
from tfunroll.restore.inverse import Inversion, Solver
from tfunroll.restore.mri.slices import as_channels
from tfunroll.restore.result import Result
from tfunroll.restore.runner import local_network
from tfunroll.risk.report import Risk
from tfunroll.types import Array, Tensor

UNMEASURED = "the noise behind this operator cannot be measured; give sigma"


def reconstruct(y: Array, operator: LinearMap, model: Model, sigma: float | None = None) -> Result:
    """Restore the image behind y = Φx + noise, for any Φ with a `forward` and an `adjoint`.

    `y` is one measurement, without the batch axis that the operator works on. A 2-D `y` gets a
    channel axis if need be, and gives a 2-D image. `sigma` is the noise's standard deviation. By
    default it is estimated for the built-in operators, and is otherwise the one level that the
    model was trained at, if there is one, or zero.

    The image is of floats, or complex if `y` and the operator's images are. It is the same for cΦ
    and cy.
    """
    y = np.array(y)
    is_complex = y.dtype.kind == "c"
    check_pixels(np.abs(y) if is_complex else y)
    check_sigma(sigma)
    network = local_network(model, "a server cannot run your operator; give a local model")
    floats = np.dtype(np.float64 if y.dtype in (np.float64, np.complex128) else np.float32)
    if network.card and network.card.task == "denoise":
        if isinstance(operator, Identity) and not is_complex:
            return denoise(y, sigma, network, dtype=floats)
        raise InputError("a denoiser cannot invert an operator; train with fit(operator=...)")
    given, measurement, shape = _fitted(y, operator)
    check_adjoint(given, shape)
    if network.architecture.complex_valued and shape[-1] != 2:
        raise InputError("an MRI model restores images with two channels: real and imaginary")
    phi = Normalised(given, shape)
    start = phi.start(ops.convert_to_tensor(measurement[None] / phi.norm, "float32"))
    contrast = contrast_of(start)

    def solver(_: Array, level: float) -> Solver:
        def run(values: Array) -> tuple[Tensor, Tensor]:
            image, predicted = invert(network, phi, level / phi.norm, contrast, values / phi.norm)
            return image, predicted * phi.norm

        return Solver(run, Tiling())

    def find_noise(values: Array) -> WhiteNoise:
        return _noise(values, given, network, phi.norm * float(np.ptp(start)))

    image = np.empty(phi.visible(start).shape[1:], floats)
    per_part = sigma and sigma / math.sqrt(1 + is_complex)
    result = Inversion(solver, find_noise, np.asarray).restore(
        [measurement], [image], image, per_part
    )
    if is_complex:
        result = _per_complex_sample(result)
        if getattr(given, "complex_images", image.shape[-1] == 2):
            image = image.view(np.result_type(floats, np.complex64))
    return replace(result, image=image[..., 0] if y.ndim == 2 and image.shape[-1] == 1 else image)


def _fitted(y: Array, operator: LinearMap) -> tuple[Operator, Array, tuple[int, ...]]:
    """A real operator, `y` in the shape of its measurements, and the shape of its images."""
    phi, layouts = as_operator(operator), [y[..., None], y] if y.ndim == 2 else [y]
    readings = [(phi, each) for each in layouts]
    if y.dtype.kind == "c":
        # The operator may take complex images, real ones, or the two parts as channels.
        readings = [
            (InParts(operator, complex_images), as_channels(each))
            for complex_images in (True, False)
            for each in layouts
        ] + [(phi, as_channels(y))]
    cause = None
    for candidate, measurement in readings:
        try:
            start = candidate.start(ops.convert_to_tensor(measurement[None], "float32"))
            if len(start.shape) == 4 and candidate.forward(start).shape == (1, *measurement.shape):
                return candidate, measurement, tuple(start.shape)
        except Exception as error:  # The user's code can raise anything.
            cause = error
    raise InputError(
        f"the operator does not map a measurement of shape {y.shape} to a batch of one "
        "(height, width, channels) image and back"
    ) from cause


def _per_complex_sample(result: Result) -> Result:
    """From figures that count the real and imaginary parts apart."""

    def doubled(level: float | None) -> float | None:
        return level and math.sqrt(2) * level

    def assess() -> Risk:
        risk = result.risk
        return replace(
            risk,
            measurement_rmse=doubled(risk.measurement_rmse),
            sigma=doubled(risk.sigma),
            dof=risk.dof and risk.dof / 2,
        )

    sigma = math.sqrt(2) * result.sigma
    return Result(result.image, sigma, (replace(result.noise[0], sigma=sigma),), assess)


def _noise(values: Array, phi: Operator, network: UnrolledNetwork, white: float) -> WhiteNoise:
    if isinstance(phi, Blur | Downsampling):
        return equivalent_noise(values)
    trained_at = network.card and network.card.training.get("recipe", {}).get("sigma")
    return WhiteNoise((trained_at or 0) * white / 255, doubt=UNMEASURED, tolerance=np.inf)
