"""The shipped deblurrer beside Wiener filtering and plug-and-play FFDNet. Needs the bench extra."""

import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import scipy.fft

import tfunroll
from benchmarks.common import data_argument, planes
from benchmarks.deblurring_peers import PlugAndPlay, response_of, wiener
from tfunroll.evaluation.trials import PEAK, psnr
from tfunroll.simulate.kernels import as_kernel
from tfunroll.types import Array


def blurred_copies(clean: list[Array], kernel: Array, sigma: float) -> list[Array]:
    rng = np.random.default_rng(0)
    exact = (
        scipy.fft.irfft2(scipy.fft.rfft2(x) * response_of(kernel, x.shape), x.shape) for x in clean
    )
    return [rng.normal(each, sigma).astype(np.float32) for each in exact]


def scores(results: list[Array], clean: list[Array]) -> Array:
    pairs = zip(results, clean, strict=True)
    return np.array([psnr(result.clip(0, PEAK), truth, PEAK) for result, truth in pairs])


def side_by_side(clean: list[Array], kernel: Array, sigma: float, peer: PlugAndPlay) -> str:
    blurred = blurred_copies(clean, kernel, sigma)

    def timed(method: Callable[[Array], Array]) -> tuple[float, float]:
        method(blurred[0])
        start = time.perf_counter()
        results = [method(y) for y in blurred]
        return (time.perf_counter() - start) / len(clean), scores(results, clean).mean()

    best_wiener = max(
        scores([wiener(y, kernel, float(weight)) for y in blurred], clean).mean()
        for weight in np.geomspace(1e-3, 0.1, 13)
    )
    their_time, theirs = timed(lambda y: peer.deblur(y, kernel, sigma))
    our_time, ours = timed(lambda y: tfunroll.deblur(y, kernel, sigma, "circular").image)
    default_time, _ = timed(lambda y: tfunroll.deblur(y, kernel).image)
    network = tfunroll.load_model("deblur")
    _, robust = timed(lambda y: tfunroll.deblur(y, kernel, sigma, "circular", network).image)
    return (
        f"input {scores(blurred, clean).mean():.2f}, Wiener {best_wiener:.2f}, "
        f"plug-and-play {theirs:.2f} in {their_time:.2f} s, ours {ours:.2f} in {our_time:.2f} s "
        f"({their_time / our_time:.1f}x; with default settings {their_time / default_time:.1f}x), "
        f"the default network {robust:.2f}"
    )


def borders(clean: list[Array], kernel: Array) -> tuple[float, float, float]:
    """On the window that wrapping does not reach: circular, open, and the least gain of open."""
    blurred, margin = blurred_copies(clean, kernel, 2.55), len(kernel) // 2
    window = np.s_[margin:-margin, margin:-margin]
    truth, cropped = [x[window] for x in clean], [y[window] for y in blurred]
    circular = [tfunroll.deblur(y, kernel, 2.55, "circular").image[window] for y in blurred]
    ours = scores([tfunroll.deblur(y, kernel).image for y in cropped], truth)
    return scores(circular, truth).mean(), ours.mean(), min(ours - scores(cropped, truth))


@click.command()
@data_argument
def main(data: Path) -> None:
    """On Set12, with unclipped noise and clipped results. Scores are in dB, and times per image."""
    clean = [plane[..., 0].astype(np.float32) for plane in planes(data, "set12")]
    levin = {path.stem: as_kernel(path) for path in sorted(data.glob("kernels/levin09/*.npy"))}
    peer, gaussian = PlugAndPlay(data / "peers/FFDNet_gray.mat"), as_kernel("gaussian:1.6")
    cases = [("Gaussian", gaussian, 2**0.5), ("Gaussian", gaussian, 2), ("k4", levin["k4"], 2.55)]
    for name, kernel, sigma in cases:
        click.echo(f"{name}, σ = {sigma:.2f}: {side_by_side(clean, kernel, sigma, peer)}")

    rows = {name: borders(clean, kernel) for name, kernel in levin.items()}
    for name, (circular, ours, least) in rows.items():
        click.echo(f"{name}: circular {circular:.2f}, cropped {ours:.2f}, least gain {least:.2f}")
    circular, ours, _ = np.mean(list(rows.values()), axis=0)
    click.echo(f"mean: circular {circular:.2f}, cropped {ours:.2f}, gap {circular - ours:.2f}")


if __name__ == "__main__":
    main()
