"""What an exported MRI model computes: `tfunroll.reconstruct_mri`, with the mask given."""

from functools import partial

import tensorflow as tf

from tfunroll.deploy.batches import PLANE, SIGMA, Signatures, each_request, signature
from tfunroll.io.mri.scan import MAX_COILS, MAX_SIDE
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.restore.mri import compiled_slice
from tfunroll.types import Tensor

MASK = tf.TensorSpec((None, None, None), name="mask")


def mri_signatures(network: UnrolledNetwork) -> Signatures:
    def reconstruct(kspace: Tensor, sigma: Tensor, mask: Tensor, *maps: Tensor) -> Tensor:
        kspace, *coils = (tf.ensure_shape(x, [*x.shape[:-1], 2]) for x in (kspace, *maps))
        return compiled_slice(network, bool(maps))(kspace, mask > 0, tf.nn.relu(sigma), *coils)[0]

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
    }
