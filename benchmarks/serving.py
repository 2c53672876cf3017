"""Each signature's latency and throughput, and what encoding its messages adds."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

import tfunroll
from benchmarks.common import best, run_python
from tfunroll.layers.precision import forced_precision
from tfunroll.models.card import shipped_folders
from tfunroll.restore.mri.slices import as_complex
from tfunroll.types import Array

SIDE, BATCH = 256, 4


def in_library(network: Any, given: dict[str, Array]) -> Callable[[], object]:
    """The call that `serving_default` stands for."""
    first = {name: values[0] for name, values in given.items()}
    if network.card.task == "speech":
        return partial(network.recover, given["measurements"])
    if network.card.task == "mri":
        kspace = as_complex(first.pop("kspace"))
        return partial(tfunroll.reconstruct_mri, kspace, model=network, **first)
    more = {"factor": 2} if network.card.task == "upscale" else {}
    return partial(getattr(tfunroll, network.card.task), model=network, **first, **more)


def encoding(inputs: dict[str, Array], outputs: dict[str, Array]) -> tuple[float, float]:
    """The client's share for REST and gRPC: writing the request, and reading the answer."""
    import tensorflow as tf

    from tfunroll.deploy.client import rest_body, rest_outputs
    from tfunroll.deploy.protos import PredictRequest, predict_request

    text = json.dumps({"outputs": json.loads(rest_body("", outputs))["inputs"]}).encode()
    message = predict_request("", "", outputs).SerializeToString()

    def grpc() -> None:
        predict_request("", "", inputs).SerializeToString()
        list(map(tf.make_ndarray, PredictRequest.FromString(message).inputs.values()))

    return 1000 * best(lambda: (rest_body("", inputs), rest_outputs(text))), 1000 * best(grpc)


def measure(name: str, version: Path) -> None:
    import tensorflow as tf

    from tfunroll.deploy.warmup import example_inputs, input_ranks

    with forced_precision("float32"):
        network = tfunroll.load_model(name)
    exported = tf.saved_model.load(str(version))
    for signature, ranks in input_ranks(version).items():
        if signature in ("client", "x2"):
            continue
        # Results of the upscaler are about as large as the others'.
        factor = int(signature[1]) if signature[0] == "x" else 2 if name == "upscale" else 1
        inputs = example_inputs(network, ranks, SIDE // factor)
        serve = exported.signatures[signature]
        one, many = (
            partial(serve, **{key: tf.constant(x.repeat(size, 0)) for key, x in inputs.items()})
            for size in (1, BATCH)
        )
        latency, rate = 1000 * best(one), BATCH / best(many)
        rest, grpc = encoding(inputs, {key: np.nan_to_num(x.numpy()) for key, x in one().items()})
        line = f"{latency:.0f} ms, {rate:.1f}/s, REST +{rest:.1f} ms, gRPC +{grpc:.1f} ms"
        if signature == "serving_default":
            line += (
                f", {latency / 1000 / best(in_library(network, inputs)):.2f} of the library's time"
            )
        click.echo(f"{name} {signature}: {line}")


@click.command()
def main() -> None:
    """In float32 and in this process, on results of 256x256 in grey, 8 coils, or 256 frames."""
    with tempfile.TemporaryDirectory() as folder:
        run_python("-m", "serving.export", "--all", "--out", folder)
        for name in shipped_folders():
            if name != "speech-60":
                measure(name, Path(folder, name, "1"))


if __name__ == "__main__":
    main()
