import json

import numpy as np
import pytest
from click.testing import CliRunner

import tfunroll
from tfunroll.cli import main
from tfunroll.evaluation.speech_baselines import WeightedGabor
from tfunroll.layers import AdmmDad
from tfunroll.layers.precision import forced_precision
from tfunroll.models import speech
from tfunroll.models.speech import SpeechDecoder
from tfunroll.models.speech_presets import SpeechArchitecture
from tfunroll.simulate.matrices import gaussian_matrix
from tfunroll.simulate.voice import synthetic_voice

SMALL_DAD = {"decoder": "dad", "measurements": 8, "frame_length": 16, "width": None}


def snr(decoded, frames):
    return 10 * np.log10(np.sum(frames**2) / np.sum((decoded - frames) ** 2))


@pytest.fixture(scope="module")
def decoder():
    return tfunroll.load_model("speech-40")


@pytest.fixture(scope="module")
def frames():
    return synthetic_voice(4, speaker=100).reshape(-1, 800)


@pytest.mark.parametrize(("name", "rows"), [("speech-40", 320), ("speech-60", 480)])
def test_shipped_models_beat_gabor_l1_and_agree_with_their_measurements(name, rows, frames):
    with forced_precision("bfloat16" if rows == 480 else "float32"):
        decoder = tfunroll.load_model(name)
    frames = frames[:10]  # Few, as bfloat16 is slow where it is emulated.
    matrix, y = gaussian_matrix(rows, 800), decoder.measure(frames)
    np.testing.assert_allclose(y, frames.astype(float) @ matrix.T, atol=1e-5)
    decoded = decoder.recover(y)
    np.testing.assert_allclose(decoded @ matrix.T, y, atol=1e-5)
    assert snr(decoded, frames) > snr(WeightedGabor(matrix, 0.8 ** np.arange(800))(y), frames) + 1
    assert "CC BY 4.0" in decoder.card.data["terms"]
    assert (decoder.folder / "model.keras").stat().st_size < 5e6


def test_fewer_layers_fit_the_measurements_and_more_gain(decoder, frames):
    y = decoder.measure(frames[:6])
    early = [decoder.recover(y, layers) for layers in (1, 3)]
    np.testing.assert_allclose(decoder.measure(early[0]), y, atol=1e-5)
    first, third, last = (snr(x, frames[:6]) for x in (*early, decoder.recover(y)))
    assert first + 1 < third < last - 1
    trained_on = decoder.solver.unroll(y, decoder.factorise(), np.zeros(6, "f"), [1, 3])
    np.testing.assert_allclose(trained_on, early, atol=1e-4)


@pytest.mark.parametrize("layers", [0, 9, 2.5, True])
def test_layers_that_the_model_lacks_are_refused(decoder, layers):
    with pytest.raises(tfunroll.InputError, match="from 1 to 8"):
        decoder.recover(np.ones((1, 320)), layers)


def test_rows_are_independent_and_any_loudness_gives_the_same(decoder, frames):
    y, gains = decoder.measure(frames[:6]), np.array([[1e-25], [1e-7], [-1], [0], [1e5], [1e25]])
    decoded = decoder.recover(gains * y)
    for row, gain, result in zip(y, gains, decoded, strict=True):
        np.testing.assert_allclose(
            result, gain * decoder.recover([row])[0], atol=1e-4 * abs(gain[0])
        )
    assert decoder.recover(np.zeros((0, 320))).shape == (0, 800)


def test_context_removes_the_clicks_at_frame_edges(decoder, frames):
    def click(decoded):
        roughness = (
            np.diff((decoded - frames).ravel(), 2, prepend=0, append=0).reshape(-1, 800) ** 2
        )
        return np.median(roughness[:, [0, -1]].mean(axis=1) / roughness.mean(axis=1))

    y = decoder.measure(frames)
    joined, apart = decoder.recover(y[None])[0], decoder.recover(y)
    assert click(joined) < min(1.1, click(apart))
    assert snr(joined, frames) > snr(apart, frames)


def test_context_stays_within_a_recording_and_survives_batching(decoder, frames, monkeypatch):
    y = decoder.measure(frames).reshape(2, 20, 320)
    y[0, 5:7], y[0, 10] = 0, 1e6 * y[0, 10]
    whole = [decoder.recover(recording[None])[0] for recording in y]
    monkeypatch.setattr(speech, "BATCH", 7)
    errors = np.linalg.norm(decoder.recover(y) - whole, axis=-1)
    assert np.all(errors <= 0.01 * np.linalg.norm(whole, axis=-1))


@pytest.mark.parametrize(
    "bad", [np.ones(320), np.ones((2, 480)), np.full((1, 320), np.nan), np.ones((1, 320), complex)]
)
def test_bad_measurements_are_refused(decoder, bad):
    with pytest.raises(tfunroll.InputError, match="measurements"):
        decoder.recover(bad)


def test_the_factorisation_is_kept_until_the_weights_change(rng, monkeypatch):
    decoder, y = SpeechDecoder(SpeechArchitecture(**SMALL_DAD)), rng.normal(size=(3, 8))
    calls, factorise = [], AdmmDad.factorise
    monkeypatch.setattr(AdmmDad, "factorise", lambda *pair: calls.append(1) or factorise(*pair))
    before, _ = decoder.recover(y), decoder.recover(y[:1])
    assert len(calls) == 1
    decoder.compile("adam", "mse")
    decoder.fit(y, rng.normal(size=(3, 16)), verbose=0)
    np.testing.assert_allclose(decoder.recover(y), decoder(y), atol=1e-5)
    assert not np.allclose(decoder.recover(y), before, atol=1e-4)


def test_clipping_shortens_long_frames_only(rng):
    free, clipped = (SpeechDecoder(SpeechArchitecture(**SMALL_DAD, radius=r)) for r in (None, 1.0))
    clipped.set_weights(free.get_weights())
    y = rng.normal(size=(3, 8)) * [[0], [0.01], [100]]
    expected = free.recover(y)
    expected[2] /= np.linalg.norm(expected[2])
    np.testing.assert_allclose(clipped.recover(y), expected, atol=1e-6)


def test_image_functions_refuse_a_speech_model():
    with pytest.raises(tfunroll.InputError, match="recover speech"):
        tfunroll.denoise(np.eye(8), 1, "speech-40")


def test_the_target_on_held_out_speech(data):
    run = CliRunner().invoke(main, ["evaluate", "speech-40", str(data / "speech/test"), "--json"])
    scores = json.loads(run.stdout)
    assert scores["frames"] == 3696 and scores["snr"] > 17.1
