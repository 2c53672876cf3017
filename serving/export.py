"""python -m serving.export"""

from pathlib import Path

import click

import tfunroll
from tfunroll.cli.conventions import Command


@click.command(cls=Command)
@click.argument("model", required=False)
@click.option("--all", "every", is_flag=True, help="Export every shipped model.")
@click.option("--out", metavar="DIR", required=True, type=click.Path(path_type=Path))
def main(model: str | None, every: bool, out: Path) -> None:
    """Export MODEL, a shipped name or a model folder, to DIR/NAME/VERSION/ for TF-Serving."""
    from tfunroll.models.card import shipped_folders

    if every == (model is not None):
        raise tfunroll.InputError("name one MODEL, or give --all")
    networks = [tfunroll.load_model(name) for name in ([model] if model else shipped_folders())]

    from tfunroll.deploy.export import export

    for network in networks:
        assert network.card and network.folder
        click.echo(export(network, network.card.task, out / network.folder.resolve().name))


if __name__ == "__main__":
    main()
