"""tfunroll models"""

from dataclasses import asdict

import click

from tfunroll import strict_json
from tfunroll.cli.conventions import Command
from tfunroll.evaluation.protocols import describe


@click.command(cls=Command)
@click.option("--json", "as_json", is_flag=True, help="Print the whole cards as JSON.")
def models(as_json: bool) -> None:
    """List the shipped models, with their data and its terms."""
    from tfunroll.models.card import read_card, shipped_folders

    cards = {name: read_card(folder) for name, folder in shipped_folders().items()}
    if as_json:
        click.echo(
            strict_json.dumps({name: asdict(card) for name, card in cards.items()}, indent=2)
        )
        return
    for name, card in cards.items():
        click.echo(f"{name}\n  data   {card.data['name']}\n  terms  {card.data['terms']}")
        for where, scores in card.scores.items():
            decibels = scores["snr" if card.task == "speech" else "psnr"]
            click.echo(f"  score  {decibels:.2f} dB on {where} ({describe(scores)})")
