"""MP3, Ogg and FLAC files as the recordings that they are made of.

libsndfile stops at the end of the first recording, and where an MP3 does not state its length, at a
guess made from the first frame's bit rate. So it is given them one by one, each with its length.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import soundfile

from tfunroll.errors import InputError

TRUNCATED = "it is truncated"
_LAYER_3 = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]..", re.DOTALL)
_ID3 = re.compile(rb"ID3[\2-\4]\0.([\0-\x7f]{4})", re.DOTALL)
_FRAME_OR_TAG = re.compile(_LAYER_3.pattern + b"|" + _ID3.pattern, re.DOTALL)
_PADDED_FRAME = re.compile(rb"\0*" + _LAYER_3.pattern, re.DOTALL)
_MPEG_1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)
_FLAC = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_OGG_HEADER_BYTES, _OGG_FIRST_PAGE = 27, 2


@dataclass(frozen=True)
class Part:
    """`prefix` and a span of the file's bytes, which together are a file of one recording."""

    start: int
    end: int
    prefix: bytes = b""


@dataclass(frozen=True)
class _Frame:
    start: int
    size: int
    rate: int
    mono: bool
    payload: int
    """The offset past the header and the side information."""

    @property
    def end(self) -> int:
        return self.start + self.size

    def follows(self, other: "_Frame") -> bool:
        return (self.start, self.rate, self.mono) == (other.end, other.rate, other.mono)


def parts_of(path: Path, data: mmap.mmap) -> list[Part]:
    """From the file's `data`; empty for other formats. A file that is cut short is refused."""
    if _FLAC.match(data):
        starts = [found.start() for found in _FLAC.finditer(data)]
        return list(map(Part, starts, [*starts[1:], len(data)]))
    if data[:4] == b"OggS":
        return list(_ogg_parts(data))
    start = 0
    while tag := _ID3.match(data, start):
        start = _end_of(tag)
    # A recording of a stream starts inside a frame. Asked about other MP3s, libsndfile may warn.
    is_mp3 = _PADDED_FRAME.match(data, start) or soundfile.info(path).format == "MP3"
    return list(_mp3_parts(data)) if is_mp3 else []


def _end_of(tag: re.Match[bytes]) -> int:
    """A tag's size has seven bits in each byte."""
    return tag.end() + sum(byte << 7 * at for at, byte in enumerate(tag[1][::-1]))


def _mp3_parts(data: mmap.mmap) -> Iterator[Part]:
    frames = _frames(data)
    following = next(frames, None)
    while following:
        first = last = following
        stated, count = _stated_count(data, first), 0
        while (following := next(frames, None)) and following.follows(last):
            if count == stated or _stated_count(data, following) is not None:
                break
            last, count = following, count + 1
        cut = last.end > len(data) or (len(data) - last.end < 4 and data[last.end :][:1] == b"\xff")
        # Some encoders count the frame that holds the count.
        if cut or count + 1 < (stated or 0):
            raise InputError(f"{TRUNCATED} or damaged")
        if stated is None and first.size * (count + 1) > last.end - first.start:
            yield Part(first.start, last.end, _counting_frame(data, first, count + 1))
        elif count:  # Its length is stated, or the guess will not fall short.
            yield Part(first.start, last.end)


def _ogg_parts(data: mmap.mmap) -> Iterator[Part]:
    """A last page that is whole but not marked as the last is accepted: recorders leave those."""
    start, end, opening = 0, 0, True
    while (page := data.find(b"OggS", end)) >= 0:
        table = page + _OGG_HEADER_BYTES
        if table > len(data):
            raise InputError(TRUNCATED)
        opens = bool(data[page + 5] & _OGG_FIRST_PAGE)
        if opens and not opening:
            yield Part(start, end)
            start = page
        body = table + data[table - 1]
        end, opening = body + sum(data[table:body]), opens
    if end > len(data):
        raise InputError(TRUNCATED)
    yield Part(start, end)


def _frames(data: mmap.mmap) -> Iterator[_Frame]:
    position, last = 0, None
    while found := _FRAME_OR_TAG.search(data, position):
        if found[1]:  # A tag, whose cover picture may hold anything.
            position = _end_of(found)
            continue
        frame = _frame_at(data, found.start())
        if frame and ((last and frame.follows(last)) or _starts_a_run(data, frame)):
            yield frame
            position, last = frame.end, frame
        else:
            position = found.start() + 1


def _starts_a_run(data: mmap.mmap, frame: _Frame) -> bool:
    """Other bytes can look like one header, but hardly like three in a row."""
    for _ in range(2):
        following = _frame_at(data, frame.end)
        if not (following and following.follows(frame)):
            return frame.end == len(data)
        frame = following
    return True


def _frame_at(data: mmap.mmap, start: int) -> _Frame | None:
    header = data[start : start + 4]
    return _frame_of(header, start) if _LAYER_3.match(header) else None


def _frame_of(header: bytes, start: int) -> _Frame | None:
    halvings = {3: 0, 2: 1, 0: 2}[header[1] >> 3 & 3]  # MPEG 1, 2 and 2.5
    kilobits = (_MPEG_2_KILOBITS if halvings else _MPEG_1_KILOBITS)[header[2] >> 4]
    rate = (44100, 48000, 32000, 0)[header[2] >> 2 & 3] >> halvings
    if not kilobits or not rate:
        return None
    samples, mono = 576 if halvings else 1152, header[3] >> 6 == 3
    size = 125 * samples * kilobits // rate + (header[2] >> 1 & 1)
    return _Frame(start, size, rate, mono, 4 + ((17, 9) if halvings else (32, 17))[mono])


def _stated_count(data: mmap.mmap, frame: _Frame) -> int | None:
    """The number of frames after this one, if it is a Xing header that gives it."""
    fields = data[frame.start + frame.payload : frame.start + frame.payload + 12]
    if len(fields) < 12 or fields[:4] not in (b"Xing", b"Info") or not fields[7] & 1:
        return None
    return int.from_bytes(fields[8:]) or None


def _counting_frame(data: mmap.mmap, like: _Frame, count: int) -> bytes:
    """A Xing header: no checksum, and the highest bit rate, so that there is room in it."""
    _, version, rate, mode = data[like.start : like.start + 4]
    header = bytes([0xFF, version | 1, 0xE0 | rate & 0x0C, mode])
    frame = _frame_of(header, 0)
    assert frame
    fields = b"Xing" + struct.pack(">2I", 1, count)
    return (header.ljust(frame.payload, b"\0") + fields).ljust(frame.size, b"\0")
