"""`tfunroll.reconstruct_mri`"""

import functools
from collections.abc import Callable

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfunroll.errors import InputError
from tfunroll.io.mri import to_images
from tfunroll.io.planes import check_sigma
from tfunroll.models.filling import reconstruct_slice
from tfunroll.models.folder import Model, model_for
from tfunroll.models.served import Served
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.noise.description import WhiteNoise
from tfunroll.restore.result import Result
from tfunroll.restore.sensitivities import estimate_sensitivities
from tfunroll.restore.slices import Slice, as_channels, as_coils, as_complex
from tfunroll.risk.kspace import kspace_noise, risk_of_denoised, risk_of_kept
from tfunroll.risk.report import Risk
from tfunroll.simulate.masks import centre
from tfunroll.types import Array, Tensor


def reconstruct_mri(
    kspace: npt.ArrayLike,
    mask: npt.ArrayLike | None = None,
    model: Model = None,
    *,
    sensitivities: npt.ArrayLike | None = None,
    sigma: float | None = None,
) -> Result:
    """The complex image of one slice of Cartesian k-space, (H, W) or (coils, H, W), in any units.

    The k-space is centred and orthonormal. `mask` is (H, W), or (W,) for whole columns; by default
    it is where the k-space is not zero. `sensitivities` have the k-space's shape, and are estimated
    by default. Measured samples are kept as they are, unless `sigma` gives their √E|noise|².

    >>> full = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(np.eye(5)), norm="ortho"))
    >>> np.allclose(reconstruct_mri(full, np.ones((5, 5))).image, np.eye(5), atol=1e-6)
    True
    """
    coils = as_coils(kspace, "the k-space")
    check_sigma(sigma)
    network = model_for("mri", model)
    sampled = Slice(coils).acquired if mask is None else _checked_mask(mask, coils)
    coils *= sampled
    if not coils.any():
        blank = Risk(rss=0.0, reason="the slice is blank")
        return Result(coils[0], sigma or 0.0, (), lambda: blank)
    _check_centred(coils, sampled)
    maps = _sensitivities(sensitivities, coils, sampled)
    others = [] if maps is None else [as_channels(maps)]

    def inputs(values: Array) -> tuple[Tensor, ...]:
        return as_channels(values[0] if maps is None else values), sampled, sigma or 0, *others

    if maps is None and not sigma and sampled.all():
        image = to_images(coils)[0]
    elif isinstance(network, Served):
        named = dict(zip(("kspace", "mask", "sigma", "sensitivities"), inputs(coils), strict=False))
        image = as_complex(
            *network.run("multicoil" if others else "serving_default", "image", **named)
        )
    else:
        image = as_complex(compiled_slice(network, bool(others))(*inputs(coils))[0])
    if not np.isfinite(image).all():
        raise InputError("the result is not finite: the model is damaged")

    def predict(samples: Array) -> Array:
        values = np.zeros_like(coils)
        values[:, sampled] = as_complex(samples)
        predicted = compiled_slice(network, bool(others))(*inputs(values))[1]
        return np.reshape(predicted, (*coils.shape, 2))[:, sampled]

    noise = kspace_noise(coils, sampled) if sigma is None else WhiteNoise(sigma)

    def assess() -> Risk:
        if not sigma:
            return risk_of_kept(noise, len(coils) * int(sampled.sum()))
        if isinstance(network, Served):
            return Risk(reason="SURE needs the coils' k-space, which a server does not return")
        return risk_of_denoised(as_channels(coils[:, sampled]), predict, sigma)

    return Result(image, noise.sigma, (noise,), assess)


@functools.lru_cache(maxsize=4)
def compiled_slice(
    network: UnrolledNetwork, multicoil: bool
) -> Callable[..., tuple[Tensor, Tensor]]:
    """`reconstruct_slice`, traced once for all sizes."""
    kspace = tf.TensorSpec([None] * (2 + multicoil) + [2])
    specs = [kspace, tf.TensorSpec((None, None), tf.bool), tf.TensorSpec(())] + [kspace] * multicoil
    return tf.function(lambda *inputs: reconstruct_slice(network, *inputs), specs, autograph=False)


def _checked_mask(mask: npt.ArrayLike, coils: Array) -> Array:
    values, (rows, columns) = np.asarray(mask), coils.shape[1:]
    if values.ndim == 3 and (values == values[:1]).all():
        values = values[0]
    if values.shape not in [(rows, columns), (columns,), (1, columns), (rows, 1)]:
        raise InputError(f"the mask is {values.shape}, but the k-space is {rows}x{columns}")
    if values.dtype.kind not in "biufc" or not np.isin(values, (0, values.max())).all():
        raise InputError("the mask must hold only zeros and ones")
    if not values.any():
        raise InputError("the mask is empty")
    sampled = np.broadcast_to(values != 0, (rows, columns))
    # A mask cannot bring back what was never acquired.
    return sampled & (sampled.all() | Slice(coils).acquired)


def _check_centred(coils: Array, sampled: Array) -> None:
    power = np.square(np.abs(coils) / np.abs(coils).max()).sum(axis=0)
    if min(power.shape) < 16:
        return
    middle = np.s_[:, *(centre(side, side // 4) for side in power.shape)]
    for name, values, ratio in (("mask", sampled, 2), ("k-space", power, 5)):
        centred, cornered = np.array([values, np.fft.fftshift(values)])[middle].sum(axis=(1, 2))
        if cornered > ratio * centred:
            raise InputError(f"the {name} has its centre in the corners; apply numpy.fft.fftshift")


def _sensitivities(given: npt.ArrayLike | None, coils: Array, sampled: Array) -> Array | None:
    if given is None:
        return None if len(coils) == 1 else estimate_sensitivities(coils, sampled)
    maps = as_coils(given, "the array of sensitivities")
    if maps.shape != coils.shape:
        raise InputError(f"the sensitivities are {maps.shape}, but the k-space is {coils.shape}")
    if not maps.any():
        raise InputError("the sensitivities are all zero")
    return maps
