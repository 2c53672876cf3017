import struct

import numpy as np
import pytest
import soundfile

from tfunroll.errors import InputError
from tfunroll.io.audio import AudioFile

ID3_V1 = b"TAG".ljust(128, b"\xff")


def id3_v2(content):
    size = bytes(len(content) >> shift & 127 for shift in (21, 14, 7, 0))
    return b"ID3\3\0\0" + size + content


def read(path):
    audio = AudioFile(path)
    samples = np.concatenate(list(audio.blocks(audio.shape.rate)))
    assert audio.shape.length == len(samples)
    return samples


@pytest.fixture
def encode(tmp_path):
    """Gives a file's bytes and its samples. It starts with noise, whose bit rate is high."""

    def encoded(kind, seconds=3, rate=16000, channels=1, **options):
        samples = 0.3 * np.sin(np.arange(int(seconds * rate))[:, None] / (5 + np.arange(channels)))
        samples[: rate // 4] = np.random.default_rng(0).normal(0, 0.1, (rate // 4, channels))
        soundfile.write(path := tmp_path / "source", samples, rate, format=kind, **options)
        return path.read_bytes(), soundfile.read(path, always_2d=True, dtype="float32")[0]

    return encoded


def without_length(mp3):
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME") + 36) :]


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (22050, 2), (44100, 1), (48000, 2)])
def test_a_variable_rate_mp3_that_states_no_length_is_whole(encode, tmp_path, rate, channels):
    content, expected = encode("MP3", 9, rate, channels, bitrate_mode="VARIABLE")
    (path := tmp_path / "a.mp3").write_bytes(without_length(content))
    assert soundfile.info(path).frames < len(expected)
    delay = 576  # The encoder's, which only the lost header told of.
    np.testing.assert_allclose(read(path)[delay : delay + len(expected)], expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["MP3", "tagged MP3", "OGG", "FLAC"])
def test_joined_files_are_whole(encode, tmp_path, capfd, kind):
    contents, expected = zip(
        *(encode(kind.split()[-1], seconds) for seconds in (1, 3, 2)), strict=True
    )
    if kind == "tagged MP3":
        contents = [id3_v2(b"cover" + each[:2000]) + each + ID3_V1 for each in contents]
    (path := tmp_path / "joined").write_bytes(b"".join(contents))
    np.testing.assert_allclose(read(path), np.concatenate(expected), atol=1e-5)
    assert capfd.readouterr().err == ""


def test_a_recording_of_a_stream_may_start_inside_a_frame(encode, tmp_path):
    content, expected = encode("MP3", 7, bitrate_mode="VARIABLE")
    (path := tmp_path / "a.mp3").write_bytes(b"the end of a frame" + without_length(content))
    np.testing.assert_allclose(read(path)[576 : 576 + len(expected)], expected, atol=1e-4)


def test_an_mp3_goes_on_past_its_stated_length(encode, tmp_path):
    content, expected = encode("MP3")
    (path := tmp_path / "a.mp3").write_bytes(content + without_length(content))
    second = read(path)[len(expected) + 576 :]
    np.testing.assert_allclose(second[: len(expected)], expected, atol=1e-4)


@pytest.mark.parametrize("other", [{"rate": 8000}, {"channels": 2}])
def test_unlike_recordings_are_not_joined(encode, tmp_path, other):
    (path := tmp_path / "a.mp3").write_bytes(encode("MP3")[0] + encode("MP3", **other)[0])
    with pytest.raises(InputError, match="different rates or channels"):
        read(path)


@pytest.mark.parametrize("share", [0.6, 0.99])
@pytest.mark.parametrize(
    "kind", ["WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "NIST", "FLAC", "OGG", "MP3", "bare MP3"]
)
def test_truncated_audio_is_refused(encode, tmp_path, capfd, kind, share):
    content, expected = encode(kind.removeprefix("bare "))
    (path := tmp_path / "a").write_bytes(content)
    np.testing.assert_allclose(read(path), expected, atol=1e-5)
    content = without_length(content) if kind == "bare MP3" else content
    # An odd length ends inside a frame.
    path.write_bytes(content[: int(share * len(content)) | 1])
    with pytest.raises(InputError, match="damaged" if kind == "FLAC" else "truncated"):
        read(path)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("size", [0x7FFFF000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_wav_that_was_written_to_a_pipe_is_not_called_truncated(encode, tmp_path, size):
    content, expected = encode("WAV")
    (path := tmp_path / "a.wav").write_bytes(content[:40] + struct.pack("<I", size) + content[44:])
    np.testing.assert_array_equal(read(path), expected)
