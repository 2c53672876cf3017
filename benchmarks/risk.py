"""How close the estimated error comes to the true one on BSD68, and what estimating it costs."""

import time
from pathlib import Path

import click
import numpy as np
from scipy.ndimage import gaussian_filter

import tfunroll
from benchmarks.common import data_argument, planes
from tfunroll.evaluation.denoising import noisy_copies
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.types import Array


def measure(clean: Array, noisy: Array, sigma: float | None) -> dict[str, float]:
    start = time.perf_counter()
    result = tfunroll.denoise(noisy, sigma, peak=PEAK)
    restored = time.perf_counter()
    risk = result.risk
    row = {
        "psnr": psnr(result.image.clip(0, PEAK), clean, PEAK),
        "result": restored - start,
        "both": time.perf_counter() - start,
        "sure": risk.method == "SURE",
    }
    if risk.psnr is None or risk.interval is None or risk.error_map is None:
        return row | dict.fromkeys(("miss", "covered", "width", "map"), np.nan)
    truth = psnr(result.image, clean, PEAK)
    estimated = gaussian_filter(risk.error_map[..., 0] ** 2, 2)
    actual = gaussian_filter((result.image - clean)[..., 0] ** 2, 4)
    return row | {
        "miss": abs(risk.psnr - truth),
        "covered": risk.interval[0] <= truth <= risk.interval[1],
        "width": risk.interval[1] - risk.interval[0],
        "map": np.corrcoef(estimated.ravel(), actual.ravel())[0, 1],
    }


@click.command()
@data_argument
@click.option("--images", default="bsd68", show_default=True)
def main(data: Path, images: str) -> None:
    """Times are multiples of the result alone with σ known."""
    clean = planes(data, images)
    click.echo("σ   case      PSNR   miss  covered  width  map    time  by SURE  no figure")
    for sigma in (15, 25, 50):
        pairs = list(noisy_copies(clean, sigma))
        cases = {"known": (pairs, sigma), "unknown": (pairs, None)}
        if sigma == 25:
            cases["8-bit"] = [(x, y.round().clip(0, PEAK).astype(np.uint8)) for x, y in pairs], None
        measure(*pairs[0], None)  # Loads and traces the model.
        for name, (inputs, given) in cases.items():
            rows = [measure(*pair, given) for pair in inputs]
            mean = {key: np.nanmean([row[key] for row in rows]) for key in rows[0]}
            if given:
                alone = mean["result"]
            click.echo(
                f"{sigma}  {name:8}  {mean['psnr']:.2f}  {mean['miss']:.2f}  {mean['covered']:7.0%}"
                f"  {np.nanmedian([row['width'] for row in rows]):5.2f}  {mean['map']:.3f}"
                f"  {mean['both'] / alone:4.1f}  {sum(row['sure'] for row in rows):7}"
                f"  {sum(np.isnan(row['miss']) for row in rows):9}"
            )


if __name__ == "__main__":
    main()
