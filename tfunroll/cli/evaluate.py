"""tfunroll evaluate"""

from collections.abc import Iterator
from dataclasses import fields
from itertools import starmap
from pathlib import Path
from typing import Any

import click

import tfunroll
from tfunroll import strict_json
from tfunroll.cli.conventions import Command
from tfunroll.cli.mri import hint_options
from tfunroll.cli.restoring import PATH
from tfunroll.cli.speech import evaluate_speech, layers_option
from tfunroll.evaluation.protocols import describe
from tfunroll.task import task_named

ROWS = {
    "psnr": ("PSNR dB", 2),
    "sure_psnr": ("SURE dB", 2),
    "ssim": ("SSIM", 4),
    "nmse": ("NMSE", 5),
}


@click.command(cls=Command)
@click.argument("model")
@click.argument("data")
@click.option(
    "--sigma",
    type=float,
    help="Noise to add, on a 0-255 scale.  [default: 25 to denoise, 2 to deblur, else 0]",
)
@click.option("--iterations", type=int, help="Stop a denoiser early.")
@layers_option
@click.option("--kernel", help="The blur, as a file or a description.  [default: gaussian:1.6]")
@click.option("--boundary", type=click.Choice(["circular", "open"]), help="[default: circular]")
@click.option("--factor", type=click.IntRange(2, 4), help="The downsampling factor.  [default: 2]")
@click.option("--downsampling", type=click.Choice(["bicubic", "box"]), help="[default: bicubic]")
@click.option("--mask", help="The k-space samples, as a file or a kind.  [default: radial:20]")
@click.option("--grey", is_flag=True, help="Convert colour images to grey first.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@click.option("--picture", type=PATH, help="Save the middle image's input, result and truth here.")
@hint_options
def evaluate(
    model: str,
    data: str,
    grey: bool,
    seed: int,
    as_json: bool,
    picture: Path | None,
    **options: Any,
) -> None:
    """Degrade the images, k-space or speech in DATA, restore them with MODEL, and score that."""
    from tfunroll.io.mri import Hints
    from tfunroll.models.card import find_folder, read_card

    task = read_card(find_folder(model)).task
    hints = Hints(
        **{field.name: options.pop(field.name) for field in fields(Hints) if task == "mri"}
    )
    protocol = _protocol(task, options)
    if grey and task in ("mri", "speech"):
        raise tfunroll.InputError(f"--grey does not apply to a model for {task}")
    if picture and (task == "speech" or picture.suffix.lower() != ".png" or picture.exists()):
        raise tfunroll.InputError("--picture needs an image model, and the name of a new .png file")
    if task == "speech":
        evaluate_speech(model, data, seed, as_json, **protocol)
        return
    count, clean = _slices(data, hints) if task == "mri" else _planes(data, grey)
    network = tfunroll.load_model(model)

    from tfunroll.evaluation.figures import save_trial
    from tfunroll.evaluation.mri import summary_of
    from tfunroll.evaluation.trials import average

    scores, trials = [], task_named(task).trials
    assert trials
    for index, trial in enumerate(trials(network, clean, seed=seed, **protocol)):
        scores.append(trial.scores)
        if index <= count // 2:
            shown = trial
    summary = (summary_of if task == "mri" else average)(scores, protocol)
    if picture:
        save_trial(picture, shown)
    click.echo(strict_json.dumps(summary) if as_json else _table(summary, task))


def _planes(data: str, grey: bool) -> tuple[int, Iterator[Any]]:
    from tqdm import tqdm

    from tfunroll.io.sources import list_sources, read_planes
    from tfunroll.planes import to_255, to_grey

    sources = list_sources(data)
    return len(sources), (
        to_grey(to_255(plane)) if grey else plane
        for source in tqdm(sources, leave=False, disable=None, delay=1)
        for plane in read_planes(source)
    )


def _slices(data: str, hints: Any) -> tuple[int, Iterator[Any]]:
    from tqdm import tqdm

    from tfunroll.io.mri import open_scan, scans_at
    from tfunroll.restore.mri.slices import read_slice

    scans = [open_scan(path, hints) for path in scans_at(data)]
    slices = [(scan, index) for scan in scans for index in range(len(scan))]
    return len(slices), starmap(read_slice, tqdm(slices, leave=False, disable=None, delay=1))


def _table(summary: dict[str, Any], task: str) -> str:
    lines = [f"{summary['images']} images, {describe(summary)}, peak {summary['peak']}"]
    lines.append(f"{'zero-filled' if task == 'mri' else 'input':>22}{'restored':>10}")
    for name, (title, digits) in ROWS.items():
        before, after = (summary.get(key) for key in (f"input_{name}", name))
        if after is not None:
            cell = "" if before is None else f"{before:.{digits}f}"
            lines.append(f"  {title:9}{cell:>11}{after:10.{digits}f}")
    return "\n".join(lines)


def _protocol(task: str, options: dict[str, Any]) -> dict[str, Any]:
    from tfunroll.planes import check_sigma

    if not (defaults := task_named(task).protocol):
        raise tfunroll.InputError("the model was trained for an operator that only its owner has")
    given = {name: value for name, value in options.items() if value is not None}
    if foreign := given.keys() - defaults.keys():
        flag = min(foreign).replace("_", "-")
        raise tfunroll.InputError(f"--{flag} does not apply to a model trained to {task}")
    protocol = {name: value for name, value in defaults.items() if value is not None} | given
    check_sigma(protocol["sigma"])
    if task == "denoise" and protocol["sigma"] == 0:
        raise tfunroll.InputError("sigma must be positive to score a denoiser")
    return protocol
