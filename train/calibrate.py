"""python -m train.calibrate"""

from dataclasses import replace

import click

import tfunroll
from tfunroll.cli.conventions import Command


@click.command(cls=Command)
@click.argument("model")
@click.option("--data", metavar="DIR", required=True, help="Clean images that it never saw.")
@click.option("--images", type=click.IntRange(1), default=50, show_default=True, help="At most.")
@click.option("--copies", type=click.IntRange(1), default=200, show_default=True, help="Of each.")
def main(model: str, data: str, images: int, copies: int) -> None:
    """Calibrate MODEL's error estimate for unknown noise, and record that in its card."""
    from tfunroll.io.sources import list_sources, read_planes, short_name
    from tfunroll.models.card import write_card

    sources = list_sources(data)[:images]
    network = tfunroll.load_model(model)
    assert network.card and network.folder
    network.card.check_task("denoise")

    from tfunroll.training.calibration import fit_calibration, measure_cases

    planes = [x for source in sources for x in read_planes(source)[:1] * copies]
    features, shortfalls = measure_cases(network, planes)
    calibration = fit_calibration(features, shortfalls).entries()
    calibration |= {"data": short_name(data), "cases": len(features)}
    write_card(network.folder, replace(network.card, calibration=calibration))
    click.echo(f"Calibrated {network.folder} on {len(features)} noisy copies")


if __name__ == "__main__":
    main()
