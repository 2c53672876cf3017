import json
from dataclasses import replace
from pathlib import Path

import h5py
import keras
import nibabel
import numpy as np
import pytest
import scipy.io
import skimage.data
from click.testing import CliRunner
from raw_scans import encoding, readout, sampled_at, save_cfl, spokes, write_ismrmrd

import tfunroll
from tfunroll.cli import main
from tfunroll.io.mri import open_scan, to_images, to_kspace
from tfunroll.models.card import Card
from tfunroll.models.folder import save_model
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.task import task_named

Y, X = np.mgrid[-1:1:50j, -1:1:50j]
IMAGE = skimage.data.shepp_logan_phantom()[::8, ::8] * np.exp(0.5j * X)
MAPS = np.exp((1 + 1j) * np.array([X, Y, -X, -Y]))
MAPS /= np.linalg.norm(MAPS, axis=0)
KSPACE = to_kspace(IMAGE)
LINES = (np.arange(50) % 2 == 0) | (abs(np.arange(50) - 25) < 7)
HEADER = """<ismrmrdHeader><subjectInformation><patientName>Doe^Jane</patientName>
</subjectInformation><encoding><reconSpace><matrixSize><x>30</x><y>40</y></matrixSize>
<fieldOfView_mm><x>15</x><y>30</y><z>3</z></fieldOfView_mm></reconSpace>
</encoding></ismrmrdHeader>"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Small and untrained: these tests are about files."""
    keras.utils.set_random_seed(0)
    folder = tmp_path_factory.mktemp("mri")
    network = UnrolledNetwork(
        replace(task_named("mri").architectures["fast"], width=4, iterations=1)
    )
    save_model(network, Card("mri", {}, {}, {}), folder)
    return str(folder)


@pytest.fixture
def run(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", 1e-6 * KSPACE * LINES)

    def invoke(*arguments):
        arguments = ["mri", "--model", model, *map(str, arguments)]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    return invoke


def test_it_gives_what_python_gives_and_says_what_it_assumed(run, model):
    printed = run("in.npy", "-o", "out.npy").stdout
    assert f"read as: centred k-space, {LINES.mean():.1%} sampled" in printed
    expected = tfunroll.reconstruct_mri(np.load("in.npy"), model=model)
    np.testing.assert_array_equal(np.load("out.npy"), expected.image)
    assert f"PSNR {expected.risk.psnr:.1f} dB (95%: {expected.risk.interval[0]:.1f} to" in printed


def test_a_volumes_figures_pool_its_slices(run, model):
    volume = np.array([KSPACE, 0 * KSPACE, 3 * KSPACE]) * LINES
    np.save("volume.npy", volume)
    record = json.loads(run("volume.npy", "-o", "out.npy", "--slice-axis", 0, "--json").stdout)
    first = tfunroll.reconstruct_mri(volume[0], model=model)
    assert (record["shape"], record["sampled"]) == ([3, 50, 50], pytest.approx(LINES.mean()))
    assert record["sigma"] == pytest.approx(first.sigma * np.sqrt(5), rel=1e-4)
    assert record["risk"]["dof"] == 2 * 50 * LINES.sum()
    assert not np.load("out.npy")[1].any()
    risk, gain = record["risk"], 20 * np.log10(3 / np.sqrt(5))
    assert risk["rmse"] == pytest.approx(first.risk.rmse * np.sqrt(5), rel=0.01)
    expected = np.add([first.risk.psnr, *first.risk.interval], gain)
    np.testing.assert_allclose([risk["psnr"], *risk["interval"]], expected, atol=0.1)


def test_slices_come_back_in_order_and_a_bad_one_stops_the_file(run, model):
    volume = np.arange(1, 21)[:, None, None] * KSPACE * LINES
    np.save("volume.npy", volume)
    run("volume.npy", "-o", "out.npy", "--slice-axis", 0, "--no-risk")
    first = tfunroll.reconstruct_mri(volume[0], model=model).image
    np.testing.assert_allclose(
        np.load("out.npy") / np.arange(1, 21)[:, None, None] - first, 0, atol=1e-4
    )
    volume[3, 9, 8] = np.nan
    np.save("volume.npy", volume)
    failed = run("volume.npy", "-o", "bad.npy", "--slice-axis", 0)
    assert failed.exit_code == 1 and "NaN" in failed.stderr and not Path("bad.npy").exists()


def test_a_padded_fastmri_file_comes_back_plain_cropped_and_anonymous(run):
    kspace = np.array([KSPACE, 2 * KSPACE], np.complex64)
    kspace[..., :3] = kspace[..., -3:] = 0
    with h5py.File("knee.h5", "w") as file:
        file["kspace"], file["ismrmrd_header"] = kspace, HEADER
        file.attrs["patient_id"] = "Doe^Jane"
    printed = run("knee.h5", "-o", "out.nii", "--json", "--no-risk").output
    assert "fully sampled" in printed and "risk" not in printed
    assert "Jane" not in printed + Path("out.nii").read_text("latin-1")
    nifti, expected = nibabel.load("out.nii"), abs(to_images(kspace))[:, 10:40, 5:45]
    assert nifti.header.get_zooms() == (0.5, 0.75, 3)
    np.testing.assert_allclose(nifti.dataobj, expected.transpose(1, 2, 0), atol=1e-5)


def test_a_mask_and_sensitivities_from_the_input_itself(run, model):
    kspace = to_kspace(IMAGE * MAPS)
    stored = {"k": np.moveaxis(kspace, 0, -1), "S": np.moveaxis(MAPS, 0, -1), "M": LINES}
    scipy.io.savemat("all.mat", stored)
    options = ["--mask-variable", "M", "--sensitivities-variable", "S"]
    assert "4 coils on axis 2" in run("all.mat", "-o", "out.cfl", *options).stdout
    expected = tfunroll.reconstruct_mri(kspace, LINES, model, sensitivities=MAPS).image
    np.testing.assert_allclose(open_scan("out.cfl").images(0)[0], expected, atol=1e-5)


def test_interleaved_repetitions_are_reconstructed_with_their_noise_scan(run, model, rng):
    kspace, noise = to_kspace(IMAGE * MAPS), 1e-3 * rng.normal(size=(4, 64, 2)) @ [1, 1j]
    readouts = [readout(kspace[..., line], line, repetition=line % 2) for line in range(50)]
    write_ismrmrd("raw.h5", [readout(noise, 0, "NOISE_MEASUREMENT"), *readouts], encoding((50, 50)))
    record = json.loads(run("raw.h5", "-o", "out.npy", "--json", "--no-risk").stdout)
    odd = kspace * (np.arange(50) % 2)
    expected = tfunroll.reconstruct_mri(odd, model=model, calibration=kspace, noise=noise)
    np.testing.assert_allclose(abs(np.load("out.npy")[1]), abs(expected.image), atol=2e-3)
    assert record["sigma"] == pytest.approx(expected.sigma, rel=1e-3)


def test_a_calibration_file(run, model):
    kspace = to_kspace(IMAGE * MAPS)
    sparse, centre = kspace * (np.arange(50) % 2), kspace[:, 15:35, 15:35]
    np.savez("both.npz", kspace=sparse, acs=centre)
    run("both.npz", "-o", "out.npy", "--coil-axis", 0, "--calibration-variable", "acs", "--no-risk")
    expected = tfunroll.reconstruct_mri(sparse, model=model, calibration=centre)
    np.testing.assert_allclose(np.load("out.npy"), expected.image, atol=1e-4)


def test_the_phase_does_not_jump_where_another_coil_takes_the_lead(run):
    leads = np.linspace(-0.3, 0.3, 4)[:, None] * [1, 0, -1, 0]
    maps = MAPS * np.exp(leads + 1j * np.arange(4))[..., None, None]
    np.save("volume.npy", to_kspace(IMAGE * maps))
    run("volume.npy", "-o", "out.npy", "--coil-axis", 1, "--no-risk")
    images = np.load("out.npy")
    assert abs(np.angle(np.sum(images[1:] * images[:-1].conj(), axis=(1, 2)))).max() < 0.2


def test_a_radial_scan_with_barts_trajectory(run, model):
    points = np.float32(spokes(24, 32))
    signal = sampled_at(points, IMAGE[None, 9:41, 9:41])
    save_cfl(Path("k.cfl"), signal.T[None])
    save_cfl(Path("t.cfl"), np.pad(32 * points.T, [(0, 1), (0, 0), (0, 0)]))
    printed = run("k.cfl", "-o", "out.npy", "--trajectory", "t.cfl", "--no-risk").stdout
    assert "32x32 pixels, 0.75 samples a pixel" in printed
    expected = tfunroll.reconstruct_mri(signal, model=model, trajectory=points, shape=(32, 32))
    np.testing.assert_allclose(np.load("out.npy"), expected.image, atol=2e-3)


def test_an_image_is_unchanged_unless_a_mask_undersamples_it(run, model):
    np.save("image.npy", IMAGE)
    np.save("mask.npy", np.fft.ifftshift(LINES))
    run("image.npy", "-o", "same.npy")
    np.testing.assert_allclose(np.load("same.npy"), IMAGE, atol=1e-5)
    run("image.npy", "-o", "masked.npy", "--mask", "mask.npy")
    expected = tfunroll.reconstruct_mri(KSPACE, LINES, model).image
    np.testing.assert_allclose(np.load("masked.npy"), expected, atol=1e-4)


def test_a_folder_is_finished_despite_a_bad_file_and_no_names_collide(run):
    Path("scans/sub").mkdir(parents=True)
    for name in ("a", "sub/膝 1"):
        np.save(f"scans/{name}.npy", KSPACE)
    np.savez("scans/a.npz", KSPACE)
    np.save("scans/mask.npy", LINES)
    Path("scans/bad.h5").write_text("not HDF5")
    Path("scans/notes.txt").write_text("stray")
    result = run("scans", "-o", "scans/out", "--format", "png", "--mask", "scans/mask.npy")
    assert result.exit_code == 1 and "bad.h5" in result.stderr and "1 of 4" in result.stderr
    written = {
        path.relative_to("scans/out").as_posix() for path in Path("scans/out").rglob("[!.]*.*")
    }
    assert written == {"a.npy.png", "a.npz.png", "sub/膝 1.png"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("in.npy -o in.npy --overwrite", "is an input"),
        ("pair.hdr -o pair.cfl --overwrite", "is an input"),
        ("in.npy -o pair.cfl --mask pair.hdr --overwrite", "is an input"),
        ("in.npy -o pair.cfl --calibration pair.hdr --overwrite", "is an input"),
        ("in.npy -o pair.cfl --trajectory pair.hdr --overwrite", "is an input"),
        ("in.npy -o out.npy --shape 20 20", "for non-Cartesian"),
        ("in.npy -o lone.cfl", "lone.hdr exists"),
        ("in.npy -o out.jpg", "extension"),
        ("in.npy -o in.npy/out.npy", "not a writable folder"),
        ("in.npy -o out.npy --format png", "contradicts"),
        ("in.npy -o out.npy --mask missing.npy", "no such file"),
        ("in.npy -o out.npy --coil-axis 5", "no axis 5"),
        ("in.npy -o out.npy --sigma -1", "sigma"),
        ("in.npy -o out.npy --model denoise", "trained to"),
        (". -o out.nii", "without DICOM files"),
    ],
)
def test_bad_requests_end_in_one_line_and_change_nothing(run, arguments, cause):
    KSPACE.astype(np.complex64).tofile("pair.cfl")
    for name in ("pair.hdr", "lone.hdr"):
        Path(name).write_text("# Dimensions\n50 50\n")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments.split())
    assert result.exit_code == 1 and cause in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_real_files(run, data):
    original = data / "mri/original"
    assert "55.5% sampled" in run(original / "grappa2_1rep.h5", "-o", "phantom.nii.gz").stdout
    assert nibabel.load("phantom.nii.gz").header.get_zooms() == (1, 1, 5)
    run(original / "dicom", "-o", "series.nii.gz")
    assert nibabel.load("series.nii.gz").shape == (384, 274, 3)
