"""Standard input is cut into frames as it arrives."""

import io

import pytest
from PIL import Image

from gpuseg.errors import InputError
from gpuseg.images import size_check
from gpuseg.images.frames import split_frames
from tests.images.pictures import (
    by_pillow,
    header,
    noise,
    read_one,
    read_pages,
    samples_of_every_format,
)

SAMPLES = samples_of_every_format()
NAMES = ("png", "jpeg", "pgm", "apng", "bmp", "progressive jpeg", "plain pgm", "pbm")
FRAMES = [SAMPLES[name] for name in NAMES] + [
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


@pytest.mark.parametrize("name", ["tiff", "npy", "gif", "jp2", "webp"])
def test_other_formats_come_whole(name):
    assert list(split_frames(io.BytesIO(SAMPLES[name]))) == [SAMPLES[name]]


@pytest.mark.parametrize("name", ["png", "pgm", "pbm", "jpeg", "bmp"])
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


@pytest.mark.parametrize("buffer_size", [1, 2, 7, 8192])
def test_jpeg_frames_end_at_their_own_marker_whatever_has_arrived(buffer_size):
    frame = by_pillow(noise((40, 40)), "JPEG", exif=b"Exif\0\0" + SAMPLES["jpeg"])
    pipe = io.BufferedReader(io.BytesIO((frame + bytes(5)) * 3), buffer_size)
    assert list(split_frames(pipe)) == [frame] * 3


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"pgm", "plain pgm", "pbm"}))
def test_images_that_follow_each_other_in_a_file_are_refused(name):
    with pytest.raises(InputError, match="several images"):
        read_pages(SAMPLES[name] * 3)


def test_a_png_is_refused_on_the_way_to_a_kernel_too():
    with pytest.raises(InputError, match="several images"):
        header(SAMPLES["png"] * 2).read_encoded(0)


def test_what_a_camera_puts_behind_a_photograph_is_no_frame():
    picture, exif = noise((40, 40)), Image.Exif()
    exif[271] = "maker"
    photograph = by_pillow(picture, "JPEG", exif=exif)
    for data in (
        by_pillow([picture, picture.T.copy()], "MPO"),
        photograph + SAMPLES["jpeg"],
        photograph + b"trailer" + photograph,
    ):
        assert (read_one(data) == read_one(photograph)).all()
        assert len(list(split_frames(io.BytesIO(data)))) == 1
    assert len(list(split_frames(io.BytesIO((photograph + SAMPLES["jpeg"]) * 2)))) == 2
