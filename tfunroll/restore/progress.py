"""The progress bar of long restorations."""

from tqdm import tqdm

DELAY = 5
"""Seconds before it appears."""


def progress_bar(what: str, total: float, shown: bool) -> tqdm:
    layout = "{l_bar}{bar}| {remaining} left"
    return tqdm(
        desc=what,
        total=total,
        bar_format=layout,
        delay=DELAY,
        leave=False,
        smoothing=0,
        disable=not shown,
    )
