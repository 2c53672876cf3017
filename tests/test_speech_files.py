import json
import tracemalloc
from pathlib import Path

import librosa
import numpy as np
import pytest
import soundfile
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import tfunroll
from tfunroll.cli import main
from tfunroll.io.audio import AudioFile, Shape, resampled, write_audio
from tfunroll.io.blocks import windows
from tfunroll.io.measurements import MeasurementFile
from tfunroll.models.speech import SpeechDecoder
from tfunroll.models.speech_presets import SpeechArchitecture
from tfunroll.restore.speech import measure_file, recover_file
from tfunroll.simulate.matrices import gaussian_matrix
from tfunroll.simulate.voice import synthetic_voice


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def read_in_blocks(path, rate):
    return np.concatenate(list(AudioFile(path).blocks(rate)))


@pytest.fixture(scope="module")
def decoder():
    return tfunroll.load_model("speech-40")


@pytest.fixture
def folder(decoder, tmp_path, monkeypatch):
    """The working folder, with in.wav, and in.npz as NumPy alone would write format 1."""
    monkeypatch.chdir(tmp_path)
    load = tfunroll.load_model
    monkeypatch.setattr(
        tfunroll, "load_model", lambda name: decoder if name == "speech-40" else load(name)
    )
    voice = synthetic_voice(1)
    soundfile.write("in.wav", voice, 8000, "FLOAT")
    entries = {
        "format_version": 1,
        "rate": 8000,
        "length": 7999,
        "channels": 1,
        "model_rate": 8000,
        "matrix": "320x800-4cf1b5a34e200ee0",
        "measurements": voice.reshape(10, 1, 800) @ gaussian_matrix(320, 800).T,
    }
    np.savez("in.npz", **entries)
    np.savez("newer.npz", **entries | {"format_version": 2})
    np.savez("short.npz", **entries | {"length": 10**12})
    np.savez("foreign.npz", **entries | {"matrix": "320x800-0"})
    np.savez("nan.npz", **entries | {"measurements": np.nan * entries["measurements"]})
    np.savez("loud.npz", **entries | {"measurements": 100 * entries["measurements"]})
    np.savez("pickle.npz", **entries | {"matrix": None})
    Path("cut.npz").write_bytes(Path("in.npz").read_bytes()[:5000])
    Path("text.wav").write_text("not audio")
    soundfile.write("empty.wav", np.zeros(0), 8000)
    soundfile.write("nan.wav", np.full(9, np.nan), 8000, "FLOAT")
    return tmp_path


@given(st.lists(st.integers(0, 9), max_size=6), st.integers(1, 7), st.integers(0, 9))
def test_windows_cover_a_stream_once(sizes, size, margin):
    stream = np.arange(sum(sizes))
    found = list(windows(np.split(stream, np.cumsum(sizes, dtype=int)), size, margin))
    for start, (window, lead, length) in zip(range(0, len(stream), size), found, strict=True):
        assert window.tolist() == stream[max(start - margin, 0) : start + size + margin].tolist()
        assert window[lead : lead + length].tolist() == stream[start : start + size].tolist()


@pytest.mark.parametrize(("rate", "new_rate"), [(44100, 8000), (8000, 11025), (4001, 8000)])
def test_resampling_in_blocks_equals_resampling_the_whole(rate, new_rate, rng):
    audio = rng.normal(size=(17 * rate + 5, 2)).astype(np.float32)
    ours = np.concatenate(list(resampled(np.array_split(audio, 5), rate, new_rate)))
    whole = librosa.resample(audio, orig_sr=rate, target_sr=new_rate, axis=0)
    np.testing.assert_allclose(ours, whole, atol=1e-4)


@pytest.mark.parametrize("seconds", [16, 17.3])
@pytest.mark.parametrize("kind", ["NIST", "FLAC", "OGG", "MP3"])
def test_reading_in_blocks_equals_reading_the_whole(kind, seconds, tmp_path):
    soundfile.write(path := tmp_path / "a.WAV", synthetic_voice(seconds), 8000, format=kind)
    whole, _ = soundfile.read(path, always_2d=True)
    np.testing.assert_allclose(read_in_blocks(path, 8000), whole, atol=1e-5)


def test_every_kind_of_real_file_keeps_its_shape(data, decoder, tmp_path):
    for path in sorted((data / "formats/audio").iterdir()):
        whole = np.atleast_2d(librosa.load(path, sr=8000, mono=False)[0]).T
        np.testing.assert_allclose(read_in_blocks(path, 8000), whole, atol=1e-4, err_msg=path.name)
        measure_file(AudioFile(path), tmp_path / "y.npz", decoder)
        recover_file(MeasurementFile(tmp_path / "y.npz"), tmp_path / "x.wav", decoder)
        (before, rate), (after, new_rate) = map(soundfile.read, (path, tmp_path / "x.wav"))
        assert (after.shape, new_rate) == (before.shape, rate)


def test_a_round_trip_keeps_rate_length_and_channels(folder):
    voices = np.stack([synthetic_voice(1.234, 22050, speaker) for speaker in (1, 2)], axis=1)
    soundfile.write("stereo.flac", voices, 22050)
    assert "band to 4000 Hz" in run("speech", "measure", "stereo.flac", "-o", "y.npz").stdout
    assert np.load("y.npz")["measurements"].shape == (13, 2, 320)
    record = json.loads(run("speech", "recover", "y.npz", "-o", "x.flac", "--json").stdout)
    assert (record["model"], record["band_limit"]) == ("speech-40", 4000)
    recovered, rate = soundfile.read("x.flac")
    assert (recovered.shape, rate) == (voices.shape, 22050)
    assert np.all(np.std(recovered - voices, axis=0) < 0.35 * np.std(voices, axis=0))


def test_folders_are_mirrored_and_a_bad_file_spares_the_rest(folder):
    Path("talks/monday").mkdir(parents=True)
    Path("in.wav").rename("talks/monday/a.WAV")
    Path("text.wav").rename("talks/b.wav")
    assert "1 of 2 files failed" in run("speech", "measure", "talks", "-o", "measured").stderr
    assert run("speech", "recover", "measured", "-o", "recovered").exit_code == 0
    assert list(Path("recovered").rglob("*.*")) == [Path("recovered/monday/a.wav")]


def test_a_format_1_file_opens_and_loud_audio_is_not_clipped(folder):
    assert "band" not in run("speech", "recover", "loud.npz", "-o", "x.wav").stdout
    recovered, expected = soundfile.read("x.wav")[0], 100 * synthetic_voice(1)[:7999]
    assert recovered.max() > 5 and np.std(recovered - expected) < 0.3 * np.std(expected)


def test_silence_stays_silent(folder):
    soundfile.write("silence.wav", np.zeros(3), 48000)
    run("speech", "measure", "silence.wav", "-o", "y")
    run("speech", "recover", "y", "-o", "x.wav")
    assert soundfile.read("x.wav")[0].tolist() == [0, 0, 0]


def test_evaluate_scores_whole_frames(folder, decoder):
    scores = json.loads(run("evaluate", "speech-40", "in.wav", "--sigma", 0, "--json").stdout)
    frames = synthetic_voice(1).reshape(10, 800)
    error = np.mean((decoder.recover(decoder.measure(frames)) - frames) ** 2)
    assert scores["mse"] == pytest.approx(error, rel=1e-3)
    assert scores["snr"] == pytest.approx(10 * np.log10(np.mean(frames**2) / error), abs=0.01)
    assert "speech-60" in run("models").stdout


def test_both_commands_stop_early(folder, decoder):
    y, voice = np.load("in.npz")["measurements"][:, 0], synthetic_voice(1)
    run("speech", "recover", "in.npz", "-o", "x.wav", "--layers", 1)
    expected = decoder.recover(y[None], layers=1).ravel()[:7999]
    np.testing.assert_allclose(soundfile.read("x.wav")[0], expected, atol=1e-5)
    scores = json.loads(run("evaluate", "speech-40", "in.wav", "--layers", 1, "--json").stdout)
    error = np.mean((decoder.recover(y, layers=1).ravel() - voice) ** 2)
    assert scores["mse"] == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("measure missing.wav -o y.npz", "no such file"),
        ("measure text.wav -o y.npz", "not audio"),
        ("measure empty.wav -o y.npz", "no samples"),
        ("measure nan.wav -o y.npz", "Cannot read nan.wav"),
        ("measure in.wav -o in.wav --overwrite", "never overwritten"),
        ("measure in.wav -o in.npz", "--overwrite"),
        ("measure in.wav -o y.npz --model denoise", "not to recover speech"),
        ("recover in.wav -o x.wav", "not from"),
        ("recover cut.npz -o x.wav", "damaged"),
        ("recover pickle.npz -o x.wav", "damaged"),
        ("recover newer.npz -o x.wav", "newer"),
        ("recover short.npz -o x.wav", "shape"),
        ("recover nan.npz -o x.wav", "NaN"),
        ("recover foreign.npz -o x.wav", "no shipped model"),
        ("recover foreign.npz -o x.wav --model speech-40", "with the matrix 320x800-0"),
        ("recover in.npz -o x.wav --layers 9", "from 1 to 8"),
        ("recover in.npz -o x.mp3", "extension"),
        ("recover loud.npz -o x.flac", "would clip"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(command, message, folder):
    before = set(folder.iterdir())
    result = run("speech", *command.split())
    assert result.exit_code == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert set(folder.iterdir()) == before


def test_memory_does_not_grow_with_the_length(tmp_path, rng):
    decoder = SpeechDecoder(SpeechArchitecture("ista", layers=1, width=None))
    second, peaks = rng.normal(0, 0.1, (8000, 1)).astype(np.float32), []
    for seconds in (1, 40, 400):
        write_audio(tmp_path / "in.wav", [second] * seconds, Shape(8000, 8000 * seconds, 1))
        tracemalloc.start()
        measure_file(AudioFile(tmp_path / "in.wav"), tmp_path / "y.npz", decoder)
        recover_file(MeasurementFile(tmp_path / "y.npz"), tmp_path / "x.wav", decoder)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 1e6
