"""Standard input is cut into frames as it arrives."""

import io

import pytest

from gpuseg.errors import InputError
from gpuseg.images import size_check
from gpuseg.images.frames import split_frames
from tests.images.pictures import read_pages, samples_of_every_format

SAMPLES = samples_of_every_format()
FRAMES = [SAMPLES[name] for name in ("png", "pgm", "apng", "plain pgm", "pbm")] + [
    b"P1 3 1 # remark\n1 01",
    b"Pf 1 1 -1.0\n\0\0\0\0",
]


class Trickle(io.BytesIO):
    """Gives a few bytes at a time, and fails where a pipe would block."""

    arrived = 0

    def read(self, count=-1):
        assert 0 <= count <= self.arrived - self.tell()
        return super().read(min(count, 5))


def test_each_frame_comes_without_a_byte_of_the_next():
    file = Trickle(b"".join(FRAMES))
    frames = split_frames(file)
    for frame in FRAMES:
        file.arrived += len(frame)
        assert next(frames) == frame
    file.arrived += 1
    assert list(frames) == []


def test_white_space_between_frames_is_skipped():
    assert list(split_frames(io.BytesIO(b"\n".join(FRAMES) + b"\n"))) == FRAMES


@pytest.mark.parametrize("name", ["jpeg", "tiff", "npy", "gif", "jp2", "bmp", "webp"])
def test_other_formats_come_whole(name):
    assert list(split_frames(io.BytesIO(SAMPLES[name]))) == [SAMPLES[name]]


@pytest.mark.parametrize("name", ["png", "pgm", "pbm"])
def test_a_cut_last_frame_is_an_error_after_the_whole_ones(name):
    frame = SAMPLES[name]
    for length in range(1, len(frame)):
        frames = split_frames(io.BytesIO(frame + frame[:length]))
        assert next(frames) == frame
        with pytest.raises(InputError):
            read_pages(next(frames))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"yes\n" * 1000, "not an image"),
        (b"P5 99999999 99999999 255\n", "--max-pixels"),
        (b"P2 99999999 99999999 255\n", "--max-pixels"),
        (b"P5 #" + b"x" * 2**20, "never ends"),
        (SAMPLES["png"][:8] + b"\x7f\xff\xff\xffIDAT", "--max-pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_pipes(data, cause, monkeypatch):
    monkeypatch.setattr(size_check, "available_memory", lambda: 10**8)
    with pytest.raises(InputError, match=cause):
        next(split_frames(io.BytesIO(data)))
