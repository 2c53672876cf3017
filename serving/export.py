"""python -m serving.export"""

from functools import partial
from importlib import resources
from pathlib import Path

import click

import tfunroll
from tfunroll.cli.conventions import Command


@click.command(cls=Command)
@click.argument("model", required=False)
@click.option("--all", "every", is_flag=True, help="Export every shipped model.")
@click.option("--out", metavar="DIR", required=True, type=click.Path(path_type=Path))
@click.option("--name", help="The name to serve MODEL under.  [default: that of its folder]")
@click.option(
    "--precision",
    type=click.Choice(["float32", "bfloat16"]),
    default="float32",
    show_default=True,
    help="Of the hidden layers. bfloat16 pays only on a server that has it natively.",
)
def main(model: str | None, every: bool, out: Path, name: str | None, precision: str) -> None:
    """Export MODEL, a shipped name or a model folder, to DIR/NAME/VERSION/ for TF-Serving."""
    from tfunroll.models.card import shipped_folders

    if every == (model is not None) or (every and name):
        raise tfunroll.InputError("name one MODEL, or give --all without --name")
    networks = [tfunroll.load_model(each) for each in ([model] if model else shipped_folders())]

    from tfunroll.deploy.configuration import check_name, write_configuration
    from tfunroll.deploy.export import export
    from tfunroll.deploy.warmup import write_warmup

    for network in networks:
        served_as = name or network.folder.resolve().name
        check_name(served_as)
        warm_up = partial(write_warmup, network, served_as)
        click.echo(export(network, network.card.task, out / served_as, precision, warm_up))
    write_configuration(out, resources.files("serving"))


if __name__ == "__main__":
    main()
