"""What an exported MRI model computes: `tfunroll.reconstruct_mri`, with the mask given."""

from functools import partial

import tensorflow as tf

from tfunroll.deploy.batches import SIGMA, Signatures, each_request
from tfunroll.models.filling import reconstruct_slice
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.slices import MAX_COILS, MAX_SAMPLES
from tfunroll.types import Tensor

MASK = tf.TensorSpec((None, None, None), name="mask")


def mri_signatures(network: UnrolledNetwork) -> Signatures:
    def reconstruct(kspace: Tensor, sigma: Tensor, mask: Tensor, maps: Tensor = None) -> Tensor:
        return reconstruct_slice(network, kspace, mask, tf.maximum(sigma, 0), maps)[0]

    def serve(kspace: Tensor, mask: Tensor, sigma: Tensor, *maps: Tensor) -> dict[str, Tensor]:
        shape = tf.shape(kspace)
        sides = tf.concat([shape[:1], shape[-3:-1]], 0)
        checks = {
            "kspace is empty": tf.size(kspace) > 0,
            f"a slice has over {MAX_SAMPLES} samples": tf.reduce_prod(shape[1:-1]) <= MAX_SAMPLES,
            "kspace has NaN or infinite values": tf.math.is_finite(kspace),
            "mask must be (batch, rows, columns)": tf.shape(mask) == sides,
            "mask must hold only zeros and ones": (mask == 0) | (mask == 1),
        }
        for each in maps:
            checks |= {
                f"kspace has over {MAX_COILS} coils": shape[1] <= MAX_COILS,
                "sensitivities must have the shape of kspace": tf.shape(each) == shape,
                "sensitivities have NaN or infinite values": tf.math.is_finite(each),
            }
        return each_request(reconstruct, checks, kspace, sigma, mask, *maps)

    single, several = (partial(tf.TensorSpec, (*[None] * rank, 2)) for rank in (3, 4))
    specs = {
        "serving_default": [single(name="kspace"), MASK, SIGMA],
        "multicoil": [several(name="kspace"), MASK, SIGMA, several(name="sensitivities")],
    }
    return {name: tf.function(serve, inputs, autograph=False) for name, inputs in specs.items()}
