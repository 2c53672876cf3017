"""Redraws the manual's pictures from scikit-image's free photographs: python docs/figures.py"""

from pathlib import Path

import numpy as np
import skimage.data
from matplotlib.figure import Figure
from scipy.ndimage import convolve, gaussian_filter

import tfunroll
from tfunroll.evaluation.figures import save_side_by_side
from tfunroll.evaluation.mri import mri_trials
from tfunroll.operators import Downsampling
from tfunroll.restore.mri.slices import Slice
from tfunroll.simulate.kernels import shake
from tfunroll.types import Array

FOLDER = Path(__file__).parent / "images"


def psnr(image: Array, clean: Array) -> float:
    return 10 * np.log10(255**2 / np.mean((image - clean) ** 2))


def add_noise(clean: Array, sigma: float) -> Array:
    return np.random.default_rng(0).normal(clean, sigma)


def error_map(clean: Array, name: str) -> None:
    noisy = add_noise(clean, 25)
    result = tfunroll.denoise(noisy, peak=255)
    risk = result.risk
    assert risk.error_map is not None
    figure = Figure((13, 3.5), layout="constrained")
    panels = figure.subplots(1, 4)
    pictures = {"Noisy, σ unknown": noisy, "Denoised": result.image}
    for panel, (title, picture) in zip(panels, pictures.items(), strict=False):
        panel.imshow(picture.clip(0, 255).astype(np.uint8))
        panel.set_title(title)
    squared_errors = {
        f"Estimated error: {risk.psnr:.1f} dB": np.mean(risk.error_map**2, axis=-1),
        f"True error: {psnr(result.image, clean):.1f} dB": gaussian_filter(
            np.mean((result.image - clean) ** 2, axis=-1), 4
        ),
    }
    for panel, (title, squared) in zip(panels[2:], squared_errors.items(), strict=True):
        shown = panel.imshow(np.sqrt(squared), "magma", vmin=0, vmax=14)
        panel.set_title(title)
    figure.colorbar(shown, ax=panels[3], label="RMS error (0–255)", shrink=0.85)
    for panel in panels:
        panel.set_axis_off()
    figure.savefig(FOLDER / name, dpi=110, pil_kwargs={"quality": 92})


def intervals(clean: Array, name: str) -> None:
    sigmas = [15, 20, 25, 30, 40, 50]
    figure = Figure((10, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    for known, label, shift in ((True, "SURE, σ known", -0.6), (False, "DOF identity", 0.6)):
        rows = []
        for sigma in sigmas:
            result = tfunroll.denoise(add_noise(clean, sigma), sigma if known else None, peak=255)
            risk, truth = result.risk, psnr(result.image, clean)
            assert risk.psnr and risk.interval and risk.rss and risk.dof
            bars = risk.psnr - risk.interval[0], risk.interval[1] - risk.psnr
            rows.append((risk.psnr - truth, *bars, risk.rss / sigma**2, risk.dof))
        miss, below, above, rss, dof = np.transpose(rows)
        left.errorbar(np.add(sigmas, shift), miss, (below, above), fmt="o", capsize=3, label=label)
        if known:
            right.plot(sigmas, rss / clean.size, "o-", color="C2", label="RSS / (nσ²)")
            right.plot(sigmas, dof / clean.size, "o-", color="C4", label="DOF / n")
    left.axhline(0, color="grey", linewidth=1)
    left.set(ylabel="Estimated − true PSNR (dB)", title="Estimates and their 95% intervals")
    right.set(ylabel="Share", ylim=(0, 1), title="What is removed, and what is kept")
    for panel in (left, right):
        panel.set_xlabel("σ (0–255)")
        panel.legend()
    figure.savefig(FOLDER / name, dpi=100)


def compare(name: str, clean: Array, panels: dict[str, Array]) -> None:
    titled = {f"{title}, {psnr(image, clean):.1f} dB": image for title, image in panels.items()}
    save_side_by_side(FOLDER / name, titled | {"Original": clean}, 0, 255)


def deblurring(scene: Array, window: tuple[slice, slice], name: str) -> None:
    kernel = shake(13, np.random.default_rng(2))
    blurred = add_noise(convolve(scene, kernel, axes=(0, 1)), 2)[window]
    panels = {"Blurred": blurred, "Deblurred": tfunroll.deblur(blurred, kernel).image}
    compare(name, scene[window], panels)


def upscaling(clean: Array, name: str) -> None:
    operator = Downsampling(3)
    small = operator.forward(clean[None].astype(np.float32))
    bicubic, ours = np.asarray(operator.start(small))[0], tfunroll.upscale(small[0], 3).image
    compare(name, clean, {"Bicubic": bicubic, "Upscaled": ours})


def mri(clean: Array, name: str) -> None:
    (trial,) = mri_trials(tfunroll.load_model("mri"), [Slice.of_array(clean, True)], "radial:20", 0)
    compare(name, trial.clean, {"Zero-filled": trial.degraded, "Reconstructed": trial.restored})


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    error_map(skimage.data.astronaut()[10:330, 70:390].astype(float), "error_map.jpg")
    intervals(skimage.data.camera().astype(float), "intervals.png")
    astronaut = skimage.data.astronaut().astype(float)
    deblurring(astronaut, np.s_[30:330, 90:390], "deblurring.jpg")
    upscaling(astronaut[240:450, 110:320], "upscaling.jpg")
    mri(skimage.data.shepp_logan_phantom(), "mri.jpg")
