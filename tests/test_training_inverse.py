from types import SimpleNamespace

import numpy as np
import pytest
import scipy.signal
import tensorflow as tf
from click.testing import CliRunner
from keras import ops

import tfunroll
import train.deblur
import train.upscale
from tfunroll.models.unrolled import UnrolledNetwork
from tfunroll.operators import Downsampling, OpenBlur
from tfunroll.training.images.blurred import Blurred
from tfunroll.training.images.settings import ImageSettings
from tfunroll.training.images.shrunk import Shrunk

pytestmark = pytest.mark.usefixtures("without_exports")


@pytest.fixture
def folder(camera, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("camera.npy", camera.astype(np.uint8))


@pytest.mark.parametrize("preset", ["fast", "full", pytest.param("paper", marks=pytest.mark.slow)])
@pytest.mark.parametrize("task", ["deblur", "upscale"])
def test_every_preset_trains_saves_and_restores(task, preset, folder, camera):
    small = "--steps 8 --width 4 --iterations 1 --batch-size 2 --patch-size 24 --samples 4"
    small += " --factor 2" * (task == "upscale")
    arguments = f"--data camera.npy --out run --preset {preset} {small}".split()
    if (task, preset) == ("deblur", "fast"):
        arguments += [
            "--open-share",
            "0.5",
            "--kernel",
            "disk:33",
        ]  # Taller than the held-out strip.
    run = CliRunner().invoke(getattr(train, task).main, arguments, catch_exceptions=False)
    assert run.exit_code == 0 and "PSNR" in run.stdout, run.output
    model = tfunroll.load_model("run")
    assert model.card.training["command"].startswith(f"tfunroll train {task} --data camera.npy")
    restored = getattr(tfunroll, task)(
        camera[:9, :7], "disk:1" if task == "deblur" else 2, model=model
    )
    assert restored.image.shape == ((9, 7) if task == "deblur" else (18, 14))


def test_the_paper_preset_is_the_papers_deblurring():
    settings = ImageSettings(task="deblur", preset="paper")
    recipe, design = settings.recipe(), settings.architecture(colour=True)
    assert (recipe.kernel, recipe.sigma, recipe.patch_size) == ("gaussian:1.6", 2, 50)
    assert (design.prox, design.step, design.iterations) == ("residual", "least_squares", 4)
    assert design.noise_level == 2 / 255


def test_examples_are_what_their_kernels_and_noise_say(rng):
    patches = np.float32(rng.uniform(0, 255, (6, 40, 40, 1)))
    example = Blurred().example(patches, rng)
    assert len(np.unique(example["kernel"], axis=0)) == len(np.unique(example["sigma"])) == 6
    for clean, kernel, sigma, blurred in zip(
        *(np.squeeze(example[name]) for name in ("clean", "kernel", "sigma", "measurement")),
        strict=True,
    ):
        noise = blurred - scipy.signal.convolve2d(clean, kernel, "same", "wrap")
        assert noise.std() == pytest.approx(sigma, rel=0.1)


def test_open_patches_are_restored_as_open_pictures_are(rng):
    kernel = rng.dirichlet(np.ones(35)).reshape(5, 7).astype(np.float32)
    objective = Blurred(kernel=np.pad(kernel, 2), open_share=1)
    patches = np.float32(rng.uniform(0, 255, (2, 20, 20, 3)))
    example = tf.nest.map_structure(tf.constant, objective.example(patches, rng))
    window, real = objective.operator(example), OpenBlur(kernel)
    y, seen = example["measurement"], real.visible(example["measurement"])
    np.testing.assert_allclose(window.start(y), real.start(seen), atol=0.01)
    np.testing.assert_allclose(window.solve(y, y, 1), real.solve(seen, y, 1), atol=0.05)
    assert np.sum(objective.counted(example)) == 2 * 16 * 14


def test_every_downsampling_is_drawn_and_is_its_operators(rng):
    patches, kinds = np.float32(rng.uniform(0, 255, (1, 24, 24, 3))), {}
    for _ in range(150):
        example = Shrunk(sigma=0).example(patches, rng)
        kinds[24 // example["measurement"].shape[1], bool(example["box"][0])] = example
    assert set(kinds) == {(factor, box) for factor in (2, 3, 4) for box in (False, True)}
    for kind, example in kinds.items():
        exact = Downsampling(*kind).forward(patches)
        np.testing.assert_allclose(example["measurement"], exact, atol=0.01)


@pytest.mark.parametrize("objective", [Blurred(real=True, open_share=0.5), Shrunk(real=True)])
@pytest.mark.parametrize("channels", [1, 3])
def test_simulated_photographs_are_finite_and_repeatable(objective, channels, astronaut):
    patches = np.array([astronaut[:48, :48, :channels]] * 100)
    first, second = (objective.example(patches, np.random.default_rng(1)) for _ in range(2))
    np.testing.assert_equal(first, second)
    assert all(np.isfinite(values).all() for values in first.values())
    assert first["contrast"].min() > 0 and len(np.unique(first["sigma"])) > 20


def test_a_deblurrer_starts_with_the_denoisers_block(shipped, rng):
    settings = ImageSettings(task="deblur", init="denoise", sharing="changing", iterations=2)
    network = UnrolledNetwork(settings.architecture_from(shipped.architecture))
    network.inherit(shipped)
    image, change = rng.normal(0, 2, (2, 1, 16, 16, 3)).astype(np.float32)
    inherited = network.proxes[1](image, None, change)[0]
    np.testing.assert_allclose(inherited, shipped.proxes[1](image)[0], atol=0.05)


def test_more_iterations_spread_the_same_schedule(small_network, rng):
    parent, child = (small_network(step="annealed", iterations=count) for count in (2, 3))
    parent.set_weights([rng.normal(0, 0.1, weight.shape) for weight in parent.weights])
    child.inherit(parent)
    first, last = (float(step.level(22.0)) for step in parent.steps)
    levels = [float(step.level(22.0)) for step in child.steps]
    np.testing.assert_allclose(levels, np.geomspace(first, last, 3), rtol=1e-4)


class Projections:
    """Not an `Operator`, and not from images to images: random sums of a 16x16 patch."""

    matrix = np.linalg.qr(np.random.default_rng(0).normal(size=(256, 128)))[0].astype("float32")

    def forward(self, image):
        return ops.matmul(ops.reshape(image, (-1, 256 * image.shape[-1])), self.matrix)

    def adjoint(self, measurement):
        return ops.reshape(ops.matmul(measurement, self.matrix.T), (-1, 16, 16, 1))


def test_any_object_with_two_methods_trains_and_restores(camera, rng, tmp_path):
    options = {"width": 8, "iterations": 2, "patch_size": 16, "sigma": 2, "verbose": False}
    images, phi = [camera.astype(np.uint8)], Projections()
    model = tfunroll.fit(images, operator=phi, steps=40, out=tmp_path, **options)
    scores = model.card.scores["validation"]
    assert scores["psnr"] > scores["input_psnr"] + 0.5
    clean = camera[100:116, 100:116, None]
    y = rng.normal(clean.ravel() @ phi.matrix, 2)
    result = tfunroll.reconstruct(y, phi, tmp_path)
    assert np.std(result.image - clean) < 0.8 * np.std(phi.adjoint(y[None].astype("f"))[0] - clean)
    assert result.risk.measurement_rmse is None and "give sigma" in result.risk.reason


def test_a_wrong_operator_is_refused_before_training(camera, tmp_path):
    phi = Projections()
    with pytest.raises(tfunroll.InputError, match="48, 48"):
        tfunroll.fit([camera], operator=phi, steps=1, out=tmp_path / "run")
    phi.adjoint = lambda y: 2 * Projections().adjoint(y)
    with pytest.raises(tfunroll.InputError, match="dot test"):
        tfunroll.fit([camera], operator=phi, patch_size=16, steps=1, out=tmp_path / "run")
    with pytest.raises(tfunroll.InputError, match="grey=True"):
        tfunroll.fit(
            [np.dstack([camera] * 3)], operator=Projections(), patch_size=16, steps=1, out=tmp_path
        )
    phi.forward = phi.adjoint = lambda x: np.asarray(x)[:, ::-1]
    with pytest.raises(tfunroll.InputError, match=r"keras\.ops"):
        tfunroll.fit([camera], operator=phi, steps=1, out=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_measurement_may_have_any_shape_and_holes(camera, rng):
    clean, mask = camera[:160, :160], np.float32(rng.random((160, 160)) < 0.8)
    phi = SimpleNamespace(
        forward=lambda x: x[..., 0] * mask, adjoint=lambda y: (y * mask)[..., None]
    )
    result = tfunroll.reconstruct(mask * rng.normal(clean, 10), phi, "deblur", sigma=10)
    error = np.sqrt(np.mean((result.image - clean)[mask > 0] ** 2))
    assert result.risk.measurement_rmse == pytest.approx(error, rel=0.1)
    with pytest.raises(tfunroll.InputError, match=r"shape \(9, 9\)"):
        tfunroll.reconstruct(np.eye(9), phi, "deblur")


@pytest.mark.parametrize(
    ("task", "arguments", "message"),
    [
        ("deblur", "--kernel disk:0", "positive"),
        ("deblur", "--preset paper --init denoise", "another network"),
        ("upscale", "--factor 5", "2 or 3 or 4"),
    ],
)
def test_bad_settings_get_one_line(task, arguments, message, folder):
    run = CliRunner().invoke(getattr(train, task).main, arguments.split())
    assert run.exit_code == 1 and message in run.stderr and run.stderr.count("\n") == 1
