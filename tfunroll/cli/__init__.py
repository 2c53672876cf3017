"""The `tfunroll` command. Subcommands import what they need as they run, so help is instant."""

import click

from tfunroll.cli.borrowed import export, study, train
from tfunroll.cli.deblur import deblur
from tfunroll.cli.denoise import denoise
from tfunroll.cli.evaluate import evaluate
from tfunroll.cli.inpaint import inpaint
from tfunroll.cli.models import models
from tfunroll.cli.mri import mri
from tfunroll.cli.speech import speech
from tfunroll.cli.upscale import upscale


@click.group(
    commands=[
        denoise,
        deblur,
        upscale,
        inpaint,
        mri,
        speech,
        evaluate,
        models,
        train,
        study,
        export,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tfunroll")
def main() -> None:
    """Restore images and speech with unrolled networks, and know the error without ground truth."""
