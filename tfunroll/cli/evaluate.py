"""tfunroll evaluate"""

import json
import math

import click

import tfunroll
from tfunroll.cli.conventions import Command

COLUMNS = {"input_psnr": "input dB", "psnr": "PSNR dB", "sure_psnr": "SURE dB", "ssim": "SSIM"}


@click.command(cls=Command)
@click.argument("model")
@click.argument("data")
@click.option("--sigma", default=25.0, show_default=True, help="Noise to add, on a 0-255 scale.")
@click.option("--grey", is_flag=True, help="Convert colour images to grey first.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
def evaluate(model: str, data: str, sigma: float, grey: bool, seed: int, as_json: bool) -> None:
    """Add noise to the clean images in DATA, denoise them with MODEL, and score the results."""
    from tqdm import tqdm

    from tfunroll.io.planes import list_sources, read_planes, to_255, to_grey

    if not 0 < sigma < math.inf:
        raise tfunroll.InputError(f"sigma must be a positive number, not {sigma}")
    sources = list_sources(data)
    network = tfunroll.load_model(model)

    from tfunroll.evaluation.denoising import average, trials

    planes = (
        to_grey(to_255(plane)) if grey else plane
        for source in tqdm(sources, leave=False, disable=None)
        for plane in read_planes(source)
    )
    summary = average([trial.scores for trial in trials(network, planes, sigma, seed)], sigma)
    if as_json:
        click.echo(json.dumps(summary))
        return
    click.echo(f"{summary['images']} images, σ = {sigma:g}, peak {summary['peak']:g}")
    for name, title in COLUMNS.items():
        if summary[name] is not None:
            click.echo(f"  {title:9}{summary[name]:7.3f}")
