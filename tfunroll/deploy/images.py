"""What the exported deblurrer and upscaler compute. A negative σ is estimated.

Each has a `client` signature too: the network alone, on one tile, for `tfunroll --server`.
"""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from tfunroll.deploy.batches import PLANE, SIGMA, Signatures, each_request, signature
from tfunroll.deploy.encoded import BYTES, FILE, restore_encoded
from tfunroll.deploy.planes import any_channels, grey_or_colour, image_checks
from tfunroll.io.enlarging import FACTORS, METHODS
from tfunroll.io.kernels import MAX_SIDE
from tfunroll.models.unrolled import UnrolledNetwork, contrast_of
from tfunroll.noise.equivalent import sigma_in_graph
from tfunroll.operators.blur import quick_open_blur, trimmed
from tfunroll.restore.compiled import Make, shrinking, solver_of
from tfunroll.restore.misfit import non_negative, revised_sigma
from tfunroll.types import Tensor

IMAGE = tf.TensorSpec((None, None, None, None), name="image")
KERNEL, MASK = (tf.TensorSpec((None, None, None), name=x) for x in ("kernel", "mask"))
CONTRAST, FACTOR, BOX = (tf.TensorSpec((None,), name=x) for x in ("contrast", "factor", "box"))

Outputs = dict[str, Tensor]


def deblur_signatures(network: UnrolledNetwork) -> Signatures:
    """`tfunroll.deblur(image, kernel, sigma)`."""
    solve = _solver(network, quick_open_blur)

    def deblur_plane(plane: Tensor, sigma: Tensor, kernel: Tensor) -> Tensor:
        kernel = trimmed(kernel / tf.reduce_sum(kernel))
        used = tf.cond(sigma < 0, lambda: sigma_in_graph(plane), lambda: sigma)
        contrast = contrast_of(plane[None])[0]
        trial = solve(plane, used, contrast, kernel)
        revised = revised_sigma(plane, trial["predicted"], used)
        return tf.cond(
            (sigma < 0) & (revised > used),
            lambda: solve(plane, revised, contrast, kernel)["image"],
            lambda: trial["image"],
        )

    def unsigned(*inputs: Tensor) -> Tensor:
        return non_negative(deblur(*inputs))

    def checks(kernel: Tensor) -> dict[str, Tensor]:
        total, mass = (tf.reduce_sum(values, (1, 2)) for values in (kernel, tf.abs(kernel)))
        return {
            f"kernel is larger than {MAX_SIDE}x{MAX_SIDE}": tf.shape(kernel)[1:] <= MAX_SIDE,
            "kernel must be finite, with a positive sum": total > 1e-3 * mass,
        }

    deblur = any_channels(deblur_plane)
    return {
        "serving_default": signature(
            lambda *x: _arrays(deblur, checks(x[-1]), 1, *x), IMAGE, SIGMA, KERNEL
        ),
        "bytes": signature(
            lambda *x: restore_files(unsigned, checks(x[-1]), *x), BYTES, SIGMA, KERNEL
        ),
        "client": signature(
            lambda *x: _tiles(solve, checks(x[-1]), 1, *x), IMAGE, SIGMA, CONTRAST, KERNEL
        ),
    }


def upscale_signatures(network: UnrolledNetwork) -> Signatures:
    """`tfunroll.upscale(image, factor, sigma=sigma)`, as x2 (the default), x2_box, x3 and so on."""
    solve = _solver(network, shrinking)

    def upscale_plane(plane: Tensor, sigma: Tensor, factor: Tensor, box: Tensor) -> Tensor:
        sigma = tf.cond(sigma < 0, lambda: sigma_in_graph(plane), lambda: sigma)
        return solve(plane, sigma, contrast_of(plane[None])[0], factor, box)["image"]

    upscale = any_channels(upscale_plane)

    def fixed(factor: int, box: bool, *inputs: Tensor) -> Outputs:
        choices = tf.unstack(tf.constant([factor, box], tf.float32))
        return _arrays(lambda *pair: upscale(*pair, *choices), {}, factor, *inputs)

    def checks(factor: Tensor) -> Outputs:
        return {"factor must be 2, 3 or 4": tf.reduce_any(factor[:, None] == FACTORS, axis=1)}

    def encoded(files: Tensor, sigma: Tensor, factor: Tensor) -> Outputs:
        def enlarge(file: Tensor, sigma: Tensor, factor: Tensor) -> Tensor:
            bicubic = tf.constant(0.0)
            return restore_encoded(lambda x: upscale(x, sigma, factor, bicubic), file, factor)

        return {"image_bytes": each_request(enlarge, FILE, checks(factor), files, sigma, factor)}

    def client(*inputs: Tensor) -> Outputs:
        return _tiles(solve, checks(inputs[-2]), tf.reduce_max(inputs[-2]), *inputs)

    named = {
        f"x{factor}_{method}".removesuffix("_bicubic"): signature(
            partial(fixed, factor, method == "box"), IMAGE, SIGMA
        )
        for factor in FACTORS
        for method in METHODS
    }
    return named | {
        "serving_default": named["x2"],
        "bytes": signature(encoded, BYTES, SIGMA, FACTOR),
        "client": signature(client, IMAGE, SIGMA, CONTRAST, FACTOR, BOX),
    }


def masked_signatures(fill: Callable[[Tensor, Tensor, Tensor], Tensor]) -> Signatures:
    """`tfunroll.inpaint(image, mask, sigma)`, from a function of a plane, σ and what is known."""

    def inpaint(plane: Tensor, sigma: Tensor, mask: Tensor) -> Tensor:
        known = tf.ensure_shape(mask == 0, (None, None))[..., None]
        filled = fill(plane, tf.nn.relu(sigma), tf.cast(known, tf.float32))
        return tf.where(known & (sigma <= 0), plane, filled)

    def serve(image: Tensor, sigma: Tensor, mask: Tensor) -> Outputs:
        checks = {"mask must have the image's sides": tf.shape(mask)[1:] == tf.shape(image)[1:3]}
        return _arrays(any_channels(inpaint), checks, 1, image, sigma, mask)

    return {"serving_default": signature(serve, IMAGE, SIGMA, MASK)}


def _solver(network: UnrolledNetwork, make: Make) -> Callable[..., Outputs]:
    solve = solver_of(network, make)
    return lambda *inputs: dict(zip(("image", "predicted"), solve(*inputs), strict=True))


def _arrays(
    restore: Callable[..., Tensor], checks: Outputs, factor: Tensor, image: Tensor, *others: Tensor
) -> Outputs:
    checks = image_checks(image, factor) | checks
    return {"image": each_request(restore, PLANE, checks, image, *others)}


def _tiles(
    solve: Callable[..., Outputs], checks: Outputs, factor: Tensor, image: Tensor, *others: Tensor
) -> Outputs:
    checks = image_checks(image, factor, planes=True) | checks
    outputs = {"image": PLANE, "predicted": PLANE}
    return each_request(grey_or_colour(solve), outputs, checks, image, *others)


def restore_files(restore: Callable[..., Tensor], checks: Outputs, *inputs: Tensor) -> Outputs:
    def restore_file(file: Tensor, *arguments: Tensor) -> Tensor:
        return restore_encoded(lambda image: restore(image, *arguments), file)

    return {"image_bytes": each_request(restore_file, FILE, checks, *inputs)}
