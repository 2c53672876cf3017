"""tfunroll evaluate"""

import json
from typing import Any

import click

import tfunroll
from tfunroll.cli.conventions import Command
from tfunroll.cli.speech import evaluate_speech
from tfunroll.evaluation.protocols import PROTOCOLS, describe

COLUMNS = {"input_psnr": "input dB", "psnr": "PSNR dB", "sure_psnr": "SURE dB", "ssim": "SSIM"}


@click.command(cls=Command)
@click.argument("model")
@click.argument("data")
@click.option(
    "--sigma",
    type=float,
    help="Noise to add, on a 0-255 scale.  [default: 25 to denoise, 2 to deblur, 0 to upscale]",
)
@click.option("--kernel", help="The blur, as a file or a description.  [default: gaussian:1.6]")
@click.option("--boundary", type=click.Choice(["circular", "open"]), help="[default: circular]")
@click.option("--factor", type=click.IntRange(2, 4), help="The downsampling factor.  [default: 2]")
@click.option("--downsampling", type=click.Choice(["bicubic", "box"]), help="[default: bicubic]")
@click.option("--grey", is_flag=True, help="Convert colour images to grey first.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
def evaluate(model: str, data: str, grey: bool, seed: int, as_json: bool, **options: Any) -> None:
    """Degrade the images or speech in DATA, restore them with MODEL, and score the results."""
    from tqdm import tqdm

    from tfunroll.io.planes import list_sources, read_planes, to_255, to_grey
    from tfunroll.models.card import find_folder, read_card

    task = read_card(find_folder(model)).task
    protocol = _protocol(task, options)
    if task == "speech":
        evaluate_speech(model, data, protocol["sigma"], seed, as_json)
        return
    sources = list_sources(data)
    network = tfunroll.load_model(model)

    from tfunroll.evaluation.scoring import TRIALS
    from tfunroll.evaluation.trials import average

    planes = (
        to_grey(to_255(plane)) if grey else plane
        for source in tqdm(sources, leave=False, disable=None)
        for plane in read_planes(source)
    )
    trials = TRIALS[task](network, planes, seed=seed, **protocol)
    summary = average([trial.scores for trial in trials], protocol)
    if as_json:
        click.echo(json.dumps(summary))
        return
    click.echo(f"{summary['images']} images, {describe(summary)}, peak {summary['peak']:g}")
    for name, title in COLUMNS.items():
        if summary.get(name) is not None:
            click.echo(f"  {title:9}{summary[name]:7.3f}")


def _protocol(task: str, options: dict[str, Any]) -> dict[str, Any]:
    from tfunroll.io.planes import check_sigma

    if task not in PROTOCOLS:
        raise tfunroll.InputError("the model was trained for an operator that only its owner has")
    given = {name: value for name, value in options.items() if value is not None}
    if foreign := given.keys() - PROTOCOLS[task].keys():
        raise tfunroll.InputError(f"--{min(foreign)} does not apply to a model trained to {task}")
    protocol = PROTOCOLS[task] | given
    check_sigma(protocol["sigma"])
    if task == "denoise" and protocol["sigma"] == 0:
        raise tfunroll.InputError("sigma must be positive to score a denoiser")
    return protocol
