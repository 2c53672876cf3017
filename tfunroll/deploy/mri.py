"""What an exported MRI model computes: `tfunroll.reconstruct_mri`, told all that it would estimate.

Estimating stays with the client, which sends the network's own inputs to the `client` signature.
"""

from functools import partial

import tensorflow as tf

from tfunroll.deploy.batches import PLANE, SIGMA, Signatures, each_request, signature
from tfunroll.io.mri.scan import MAX_COILS, MAX_SIDE
from tfunroll.models.filling import correction, sampling
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators.fourier import uncentred
from tfunroll.restore.mri.solvers import GRID, IMAGES, MAPS, compiled_one, compiled_sets
from tfunroll.types import Tensor

MASK = tf.TensorSpec((None, None, None), name="mask")


def mri_signatures(network: UnrolledNetwork) -> Signatures:
    def reconstruct(kspace: Tensor, sigma: Tensor, mask: Tensor, *maps: Tensor) -> Tensor:
        kspace, *coils = (tf.ensure_shape(x, [*x.shape[:-1], 2]) for x in (kspace, *maps))
        return _image(network, kspace * mask[..., None], mask, tf.nn.relu(sigma), *coils)

    def client(gridded: Tensor, response: Tensor, maps: Tensor) -> dict[str, Tensor]:
        shape, grid = tf.shape(maps), tf.shape(response)[1:]
        images = tf.gather(shape, [0, 1, 3, 4, 5])
        checks = {
            "gridded must have the sets, rows and columns of maps": tf.shape(gridded) == images,
            f"maps are beyond 2 sets of {MAX_COILS} coils": shape[1:3] <= (2, MAX_COILS),
            f"maps are larger than {MAX_SIDE}x{MAX_SIDE}": shape[3:5] <= MAX_SIDE,
            "response must be one to two times as large as the image": (shape[3:5] <= grid)
            & (grid <= 2 * shape[3:5]),
            "an input has NaN or infinite values": [
                tf.reduce_all(tf.math.is_finite(x)) for x in (gridded, response, maps)
            ],
        }

        def solve(maps: Tensor, _: Tensor, gridded: Tensor, response: Tensor) -> Tensor:
            return compiled_sets(network)(gridded, response, maps)

        no_sigma = tf.zeros(shape[:1])
        return {"image": each_request(solve, IMAGES, checks, maps, no_sigma, gridded, response)}

    def serve(kspace: Tensor, mask: Tensor, sigma: Tensor, *maps: Tensor) -> dict[str, Tensor]:
        shape = tf.shape(kspace)
        checks = {
            "kspace must end in an axis of 2: real and imaginary": shape[-1] == 2,
            f"kspace is larger than {MAX_SIDE}x{MAX_SIDE}": shape[-3:-1] <= MAX_SIDE,
            "kspace has NaN or infinite values": tf.math.is_finite(kspace),
            "mask must have the rows and columns of kspace": tf.shape(mask)[1:] == shape[-3:-1],
            "mask must hold only zeros and ones": (mask == 0) | (mask == 1),
        }
        for each in maps:
            checks |= {
                f"kspace has over {MAX_COILS} coils": shape[1] <= MAX_COILS,
                "sensitivities must have the shape of kspace": tf.shape(each) == shape,
                "sensitivities have NaN or infinite values": tf.math.is_finite(each),
            }
        return {"image": each_request(reconstruct, PLANE, checks, kspace, sigma, mask, *maps)}

    single, several = (partial(tf.TensorSpec, [None] * rank) for rank in (4, 5))
    maps = several(name="sensitivities")
    return {
        "serving_default": signature(serve, single(name="kspace"), MASK, SIGMA),
        "multicoil": signature(serve, several(name="kspace"), MASK, SIGMA, maps),
        "client": signature(
            client,
            *(
                tf.TensorSpec([None, *spec.shape], name=name)
                for name, spec in {"gridded": IMAGES, "response": GRID, "maps": MAPS}.items()
            ),
        ),
    }


def _image(
    network: UnrolledNetwork, kspace: Tensor, mask: Tensor, sigma: Tensor, maps: Tensor = None
) -> Tensor:
    # Single precision cannot square the values of every scanner.
    scale, gain = _peak(kspace), 1.0
    kspace = kspace[None] / scale
    if maps is None:
        operator, estimate = sampling(mask, None), compiled_one(network)(kspace, mask)
    else:
        gain = _peak(maps)
        gain *= tf.sqrt(tf.reduce_max(tf.reduce_sum(tf.square(maps / gain), axis=(0, 3))))
        maps = tf.math.divide_no_nan(maps, gain)[None]
        operator = sampling(mask, maps)
        gridded = tf.ensure_shape(operator.adjoint(kspace), IMAGES.shape)
        estimate = compiled_sets(network)(gridded, uncentred(mask), maps)
    image = operator.completed(
        estimate, correction(operator, kspace, sigma[None] / scale, estimate)
    )
    return image[0] * tf.math.divide_no_nan(scale, gain)


def _peak(values: Tensor) -> Tensor:
    return tf.maximum(tf.reduce_max(tf.abs(values)), 1e-30)
