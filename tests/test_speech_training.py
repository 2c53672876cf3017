from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import soundfile
import tensorflow as tf
from click.testing import CliRunner
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

import tfunroll
from tfunroll.io.frames import read_frames
from tfunroll.io.recordings import speakers_of
from tfunroll.simulate.voice import synthetic_voice
from tfunroll.training.recipe import Recipe
from tfunroll.training.speech.batches import Batches
from tfunroll.training.speech.settings import SpeechSettings
from tfunroll.training.speech.starts import analysis_operator
from train.speech import main

VOICES = [synthetic_voice(1, speaker=speaker) for speaker in range(6)]
MATRIX = np.random.default_rng(0).choice([-3.0, 3.0], (100, 256))


@pytest.fixture(scope="module", autouse=True)
def less_sound():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfunroll.training.speech.corpus.SYNTHETIC_SPEAKERS", 6)
        patch.setattr("tfunroll.training.speech.clips.CLIP_FRAMES", 4)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder and the output of a run with no data."""
    folder = tmp_path_factory.mktemp("speech")
    arguments = f"--steps 30 --layers 2 --width 4 --ratio 0.5 --out {folder}"
    run = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert run.exit_code == 0, run.output
    return folder, run.stdout


@pytest.fixture(scope="module")
def served(trained):
    return tf.saved_model.load(str(trained[0] / "1"))


def test_a_run_learns_and_reports(trained):
    folder, output = trained
    card = tfunroll.load_model(folder).card
    scores = card.scores["validation"]
    assert card.data["name"] == "a synthetic voice" and card.configuration["measurements"] == 400
    assert f"SNR {scores['test_snr']:.2f} dB" in output and "Generalisation error" in output
    gap = abs(scores["test_mse"] - scores["train_mse"])
    assert scores["generalisation_error"] == pytest.approx(gap, rel=1e-3)

    events = EventAccumulator(str(folder / "logs"), {"tensors": 0}).Reload()
    first, *_, last = (tf.make_ndarray(event.tensor_proto) for event in events.Tensors("snr"))
    assert last > first + 0.3
    for name in ("Original", "LMMSE", "Gabor-l1", "Gabor ADMM-net"):
        assert {f"audio/{name}", f"spectrograms/{name}"} <= set(events.Tags()["tensors"])


def test_the_export_computes_what_python_does(trained, served):
    decoder = tfunroll.load_model(trained[0])
    y = decoder.measure(VOICES[0].reshape(2, 5, 800))
    for name, given in [
        ("serving_default", y[0]),
        ("serving_default", y[1, :1]),
        ("recordings", y),
    ]:
        frames = served.signatures[name](measurements=tf.constant(given))["frames"]
        np.testing.assert_allclose(frames, decoder.recover(given), atol=1e-5)
    assert b"_XlaMustCompile" not in (trained[0] / "1/saved_model.pb").read_bytes()


@pytest.mark.parametrize(
    ("shape", "value", "message"),
    [
        ((5, 320), 0, "400 values"),
        ((0, 400), 0, "empty"),
        ((4097, 400), 0, "4096 frames"),
        ((1, 400), np.nan, "NaN"),
        ((1, 400), -np.inf, "NaN"),
    ],
)
def test_the_export_names_bad_requests(shape, value, message, served):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        served.signatures["serving_default"](measurements=tf.fill(shape, np.float32(value)))


@pytest.mark.parametrize(
    "options",
    [{"preset": "paper", "redundancy": 2, "clip": True}, {"decoder": "ista"}],
    ids=["paper", "ista"],
)
def test_the_papers_decoders_train_with_a_users_matrix(options, tmp_path):
    options |= {"matrix": MATRIX, "layers": 2, "steps": 1, "out": tmp_path, "test": VOICES[:1]}
    model = tfunroll.fit(VOICES, task="speech", verbose=False, **options)
    loaded, frames = tfunroll.load_model(tmp_path), VOICES[0][:7936].reshape(-1, 256)
    y = loaded.measure(frames)
    np.testing.assert_allclose(y, frames @ MATRIX.T, atol=1e-4)
    np.testing.assert_allclose(loaded.recover(y), model(y), atol=1e-5)
    error = np.mean((loaded.recover(y) - frames) ** 2)
    assert loaded.card.scores["validation"]["test_mse"] == pytest.approx(error, rel=0.05)
    loudest = max(np.linalg.norm(v[:7936].reshape(-1, 256), axis=1).max() for v in VOICES[:5])
    assert loaded.architecture.radius == pytest.approx(loudest)


def test_the_paper_preset_is_the_papers_protocol():
    settings = SpeechSettings([synthetic_voice(9), VOICES[0][:900], VOICES[1]], preset="paper")
    design, recipe = settings.architecture(), settings.recipe()
    assert (design.decoder, design.redundancy, design.layers) == ("dad", 10, 10)
    assert (design.threshold, recipe.sigma, recipe.rate(10**4, 0.99)) == (1e-4, 1e-4, 1e-5)
    assert len(settings.corpus.training) == 60_000 // 800 + 2
    assert settings.budget().steps == 50 * 77 // 128


def test_fine_tuning_keeps_the_weights_and_takes_another_matrix(trained):
    settings = SpeechSettings(VOICES, init=trained[0], ratio=0.25)
    network = settings.experiment().network
    assert network.matrix.shape == (200, 800)
    for pair in zip(network.trainable_weights, settings.parent.trainable_weights, strict=True):
        np.testing.assert_array_equal(*pair)


def test_the_early_share_of_the_loss_is_that_of_stopping_at_three_layers():
    experiment = SpeechSettings(
        VOICES, matrix=MATRIX, layers=4, width=2, early_share=0.25
    ).experiment()
    batch = experiment.batch(0)
    frames, y = batch["frames"], batch["measurements"]
    joined, energies = np.zeros(len(y), "f"), np.sum(frames**2, axis=1)
    early, last = (
        (
            np.sum(
                (experiment.network.decode(y, joined, experiment.factors, n) - frames) ** 2, axis=1
            )
            / energies
            + 1e-5
        )
        ** 0.25
        for n in (3, 4)
    )
    np.testing.assert_allclose(experiment.loss(batch, True), 0.25 * early + 0.75 * last, rtol=1e-3)


def test_a_gabor_start_beats_a_whitening_one_which_beats_the_papers():
    def untrained_snr(**options):
        settings = SpeechSettings(
            VOICES, matrix=MATRIX / 30, redundancy=4, decoder="dad", **options
        )
        experiment = settings.experiment()
        return experiment.scores(experiment.corpus.validation, seed=1)["snr"]

    assert (
        untrained_snr(start="gabor")
        > untrained_snr(start="whitening")
        > untrained_snr(preset="paper")
    )


@pytest.mark.parametrize("start", ["random", "whitening", "gabor"])
def test_a_start_has_the_scale_that_is_asked_for(start):
    lags = 0.8 ** np.arange(256)
    analysis = analysis_operator(start, 2560, lags, scale=3, seed=0)
    eigenvalues = np.linalg.eigvalsh(analysis.T @ analysis)
    assert eigenvalues.mean() == pytest.approx(3, rel=1e-3) and eigenvalues.min() > 0.03
    whiteness = np.linalg.cond(analysis @ np.linalg.cholesky(scipy.linalg.toeplitz(lags)))
    assert (whiteness < 2.2) == (start == "whitening")


@pytest.mark.parametrize("samples", [None, 12])
def test_batches_depend_on_the_step_alone(samples):
    recipe, frames = (
        Recipe(batch_size=8, samples=samples, sigma=0.1),
        read_frames(VOICES, 8000, 256),
    )

    def drawn(first, count):
        return list(map(Batches(frames, MATRIX, recipe, 0).batch, range(first, first + count)))

    batches = drawn(0, 3)
    np.testing.assert_equal(drawn(2, 1)[0], batches[2])
    x, y = (
        np.concatenate([batch[name] for batch in batches]) for name in ("frames", "measurements")
    )
    assert np.std(y - x @ MATRIX.T) == pytest.approx(0.1, rel=0.1)
    assert len(np.unique(y.round(2), axis=0)) == (samples or 24)


def test_a_timit_folder_is_split_by_its_halves_and_speakers(tmp_path, caplog):
    for index, speaker in enumerate(
        ["TRAIN/DR1/FA", "TRAIN/DR1/MB", "TRAIN/DR2/MC", "TEST/DR1/FD"]
    ):
        (folder := tmp_path / speaker).mkdir(parents=True)
        for name in ("SA1", "SX2"):
            voice = synthetic_voice(0.1 * 2**index, 16000)
            soundfile.write(folder / f"{name}.WAV", voice, 16000, format="NIST")
            (folder / f"{name}.TXT").write_text("0 1600 She had your dark suit")
    (tmp_path / "TRAIN/DR1/FA/SX3.WAV").write_text("damaged")
    corpus = SpeechSettings(tmp_path).corpus
    assert (len(corpus.training), len(corpus.validation), len(corpus.test)) == (6, 8, 16)
    assert "skipped" in caplog.text and "SX3.WAV" in caplog.text
    libri = [Path("19/1/19-1-0.flac"), Path("19/2/19-2-0.flac"), Path("26/3/26-3-0.flac")]
    assert speakers_of(libri) == ["19-", "19-", "26-"]


def test_the_synthetic_voice_is_announced(caplog):
    assert len(SpeechSettings().corpus.training) == 5 * 40 and "synthetic voice" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--data .", "no recordings"),
        ("--data matrix.npy", "no usable recording"),
        ("--ratio 40", "from 0.01 to 0.99"),
        ("--ratio 0.5 --matrix matrix.npy", "not both"),
        ("--matrix matrix.npy", "nearly dependent"),
        ("--matrix missing.npy", "Cannot read"),
        ("--redundancy 10", "--decoder dad"),
        ("--early-share 1", "below 1"),
        ("--early-share 0.5 --layers 3", "more than 3 layers"),
        ("--preset paper --redundancy 1000", "at most"),
        ("--init denoise", "not a speech model"),
        ("--init speech-40 --width 8", "another network"),
    ],
)
def test_bad_settings_get_one_line(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("matrix.npy", np.ones((2, 800)))
    run = CliRunner().invoke(main, arguments)
    assert run.exit_code == 1 and message in run.stderr and run.stderr.count("\n") == 1
    assert not Path("runs").exists()
