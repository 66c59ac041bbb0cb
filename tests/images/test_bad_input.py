"""Whatever is wrong with a file, the answer is one line and never a partial picture."""

import contextlib
import io
import os
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from gpuseg.errors import InputError, UsageError
from gpuseg.images import size_check
from gpuseg.images.formats import IMAGE_SUFFIXES, OUTPUT_FORMATS, output_format
from gpuseg.images.reader import open_image
from gpuseg.system.limits import LIMITS
from gpuseg.system.machine import probe_memory
from tests.data import ROOT
from tests.images.pictures import (
    TWO,
    assert_same,
    by_pillow,
    by_tifffile,
    header,
    looks_like_image,
    netpbm,
    noise,
    npy,
    png_chunk,
    png_claiming,
    read_one,
    read_pages,
    samples_of_every_format,
    seeded,
)
from tests.systems import IS_WINDOWS, needs_posix, open_descriptors

pytestmark = pytest.mark.filterwarnings("error")

SAMPLES = samples_of_every_format()


def refusal(source):
    with pytest.raises(InputError) as caught:
        read_pages(source)
    return str(caught.value)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_cut_at_any_byte_is_refused_or_has_lost_nothing(name, capfd):
    data = SAMPLES[name]
    whole = np.array(read_pages(data))
    for length in range(len(data)):
        try:
            pages = read_pages(data[:length])
        except InputError as error:
            assert str(error).isprintable()
        else:
            assert_same(pages, whole)
    assert capfd.readouterr().err == ""


@seeded(60)
@given(format=st.sampled_from(["PNG", "JPEG", "TIFF", "BMP", "PPM"]), share=st.floats(0.01, 0.99))
def test_a_large_file_cut_short_is_refused(format, share, large_files, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "cut"
    path.write_bytes(large_files[format][: int(len(large_files[format]) * share)])
    assert "truncated" in refusal(path)


@pytest.fixture(scope="module")
def large_files():
    return {f: by_pillow(noise((600, 600)), f) for f in ("PNG", "JPEG", "TIFF", "BMP", "PPM")}


@pytest.mark.parametrize("name", SAMPLES)
def test_random_damage_raises_only_input_error_and_prints_nothing(name, capfd):
    random = np.random.default_rng(0)
    for _ in range(100):
        data = np.frombuffer(SAMPLES[name], np.uint8).copy()
        data[random.integers(len(data), size=2)] = random.integers(256, size=2)
        with contextlib.suppress(InputError), open_image(data.tobytes(), max_pixels=10**5) as image:
            for index, page in enumerate(image.pages[:5]):
                pixels = image.read(index)
                assert (pixels.shape[:2], pixels.dtype) == ((page.height, page.width), page.dtype)
    assert capfd.readouterr().err == ""


def test_a_concatenated_netpbm_file_cut_inside_a_frame_is_refused():
    frame = netpbm(noise((3, 4)))
    for length in range(1, len(frame)):
        assert "truncated" in refusal(frame + frame[:length])


def test_a_cut_jpeg_with_an_end_marker_added_is_refused():
    data = by_pillow(noise((64, 64)), "JPEG")
    assert "truncated" in refusal(data[: len(data) // 2] + b"\xff\xd9")
    grey = np.full((64, 64), 128, np.uint8)
    assert_same(read_one(by_pillow(grey, "JPEG")), grey)


def test_a_thumbnail_does_not_pass_for_the_end_of_a_jpeg():
    data = by_pillow(noise((64, 64)), "JPEG", exif=b"Exif\0\0" + SAMPLES["jpeg"])
    assert "truncated" in refusal(data[:-100])


@pytest.mark.parametrize("name", ["png", "jpeg", "gif", "webp", "bmp", "tiff"])
def test_bytes_after_the_end_are_ignored(name):
    assert_same(read_pages(SAMPLES[name] + b"trailer"), np.array(read_pages(SAMPLES[name])))


def test_a_flipped_bit_in_a_png_is_noticed():
    data = bytearray(SAMPLES["png"])
    data[-40] ^= 1
    assert "damaged" in refusal(bytes(data))


def test_an_lzw_code_that_names_no_entry_is_refused():
    data = bytearray(by_tifffile(TWO, compression="lzw"))
    start = tifffile.TiffFile(io.BytesIO(data)).pages[0].dataoffsets[0]
    data[start + 1] = 0x7F  # the code after the first "clear" must be a literal
    assert "damaged" in refusal(bytes(data))


def test_a_loop_of_tiff_pages_is_refused():
    data = bytearray(by_tifffile(TWO))
    (count,) = struct.unpack_from("<H", data, 8)
    struct.pack_into("<I", data, 10 + 12 * count, 8)
    assert "loop" in refusal(bytes(data))


def test_a_file_that_shrinks_after_it_is_opened(tmp_path):
    path = tmp_path / "x.npy"
    path.write_bytes(npy(noise((600, 600))))
    with open_image(path) as image:
        os.truncate(path, 200_000)
        with pytest.raises(InputError, match="truncated"):
            image.read(0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"Only text.\n", "not an image"),
        (b"BMW and P1 are not magic", "not an image"),
        (b"\x1aE\xdf\xa3", "video files are not supported"),
        (npy(np.array([[None]])), "objects"),
        (npy(np.zeros((2, 2), complex)), "complex"),
        (by_tifffile(np.zeros((2, 2), complex)), "complex"),
        (npy(np.zeros(5)), "not an image"),
        (npy(np.zeros((0, 5))), "not an image"),
        (png_claiming(0, 5), "no pixels"),
        (png_claiming(50, 50), "damaged"),
        (png_claiming(1_000_001, 1), "no side over"),
        (b"P2 1 1 9 10\n", "above the stated maximum"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_cause_is_named_and_the_file_is_not(content, cause, tmp_path):
    (tmp_path / "secret.png").write_bytes(content)
    message = refusal(tmp_path / "secret.png")
    assert cause in message
    assert "secret" not in message


def test_paths_that_cannot_be_read(tmp_path):
    assert refusal(tmp_path / "missing.png") == "cannot be read: no such file or directory"
    assert "folder" in refusal(tmp_path)


@needs_posix("links")
def test_a_link_to_itself(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    assert "symbolic links" in refusal(tmp_path / "loop")


def test_no_descriptor_is_left_open(tmp_path, large_files):
    (tmp_path / "whole").write_bytes(large_files["PNG"])
    (tmp_path / "cut").write_bytes(large_files["PNG"][:-50])
    before = open_descriptors()
    read_one(tmp_path / "whole")
    refusal(tmp_path / "cut")
    refusal(tmp_path)
    assert open_descriptors() <= before


def test_format_is_told_by_content(tmp_path):
    path = tmp_path / ("a.png" if IS_WINDOWS else os.fsdecode(b"a \n\xff.png"))
    path.write_bytes(SAMPLES["jpeg"])
    assert looks_like_image(path)
    assert read_one(path).shape == (9, 11)


@needs_posix("named pipes")
def test_other_files_do_not_look_like_images(tmp_path):
    (tmp_path / "._x.png").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X")
    (tmp_path / "Thumbs.db").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
    (tmp_path / "loop.png").symlink_to("loop.png")
    os.mkfifo(tmp_path / "pipe.png")
    assert not any(map(looks_like_image, [*tmp_path.iterdir(), tmp_path, tmp_path / "missing"]))


@pytest.mark.parametrize("bytes_in_memory", [1 << 20, 1000])
@needs_posix("named pipes")
def test_a_named_pipe_is_read(bytes_in_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(LIMITS, "piped_bytes", bytes_in_memory)
    stack, pipe = noise((5, 200, 200)), tmp_path / "pipe"
    os.mkfifo(pipe)
    writer = threading.Thread(target=pipe.write_bytes, args=[by_tifffile(stack)])
    writer.start()
    assert_same(read_pages(pipe), stack)
    writer.join()


@pytest.mark.parametrize(
    "data",
    [
        png_claiming(10**6, 10**6),
        png_claiming(10**6, 10**6)[:33] + png_chunk(b"IEND", b""),
        b"P5 1000000 1000000 255\n",
        npy(TWO).replace(b"(64, 64), }" + b" " * 10, b"(1000000, 1000000), }"),
    ],
    ids=["png", "png without data", "pgm", "npy"],
)
def test_an_absurd_header_is_refused_naming_the_option(data):
    with pytest.raises(InputError, match=r"1000000 x 1000000.*--max-pixels"):
        open_image(data)


@pytest.mark.parametrize("name", SAMPLES)
def test_max_pixels_applies_to_each_page_of_every_format(name):
    open_image(SAMPLES[name], max_pixels=99).close()
    with pytest.raises(InputError, match="--max-pixels"):
        open_image(SAMPLES[name], max_pixels=98)


def test_a_page_larger_than_memory_is_refused(monkeypatch):
    monkeypatch.setattr(size_check, "available_memory", lambda: 10**8)
    assert header(png_claiming(9000, 9000)).pages[0].nbytes == 81 * 10**6
    with pytest.raises(InputError, match=r"0.40 GB.*--max-pixels"):
        open_image(png_claiming(20000, 20000))


def test_running_out_of_memory_is_an_input_error():
    def allocate(shape, dtype):
        raise MemoryError

    with pytest.raises(InputError, match="not enough memory"):
        read_one(SAMPLES["png"], allocate=allocate)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 8000 * 1024),
        (
            {
                "proc/self/cgroup": "0::/jobs/one",
                "sys/fs/cgroup/jobs/one/memory.max": "max",
                "sys/fs/cgroup/jobs/memory.max": "5000",
                "sys/fs/cgroup/jobs/memory.current": "3000",
                "sys/fs/cgroup/jobs/memory.stat": "anon 2500\ninactive_file 500",
            },
            2500,
        ),
        (
            {
                "proc/self/cgroup": "5:cpu:/x\n4:memory:/docker/hidden",
                "sys/fs/cgroup/memory/memory.limit_in_bytes": "4000",
                "sys/fs/cgroup/memory/memory.usage_in_bytes": "1000",
            },
            3000,
        ),
    ],
)
def test_available_memory_respects_control_groups(files, expected, tmp_path):
    for name, text in {"proc/meminfo": "MemAvailable:  8000 kB", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert probe_memory(str(tmp_path)) == expected


def test_output_formats():
    names = [".TIFF", "png", ".Npy", ".d", ""]
    assert [output_format(name) for name in names] == ["tif", "png", "npy", None, None]
    for name in (".jpg", "WEBP", "jp2"):
        with pytest.raises(UsageError, match="lossy"):
            output_format(name)
    with pytest.raises(UsageError, match="does not write bmp"):
        output_format(".bmp")
    assert {f".{name}" for name in OUTPUT_FORMATS} - IMAGE_SUFFIXES == {
        ".pdf",
        ".zarr",
        ".nifti",
        ".geojson",
    }


def test_libraries_load_only_when_needed_and_stay_quiet(tmp_path):
    (tmp_path / "x.tif").write_bytes(SAMPLES["tiff"])
    script = """if True:
        import sys
        from gpuseg.images.formats import IMAGE_SUFFIXES, output_format, picture_format
        from gpuseg.system.atomic import atomic_write
        assert "numpy" not in sys.modules
        def loaded(): print(*(m for m in ("imagecodecs", "PIL", "tifffile") if m in sys.modules))
        from gpuseg.images.reader import open_image
        from gpuseg.images.writer import MaskWriter
        open_image(sys.argv[1]).read(0)
        loaded()
        open_image("/dev/fd/0").read(0)
        loaded()
    """
    png = SAMPLES["png"]
    odd_png = png[:33] + png_chunk(b"gAMA", b"") + png[33:]  # libpng remarks on it
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "x.tif"],
        input=odd_png,
        capture_output=True,
        cwd=ROOT,
    )
    assert (result.stdout.splitlines(), result.stderr) == ([b"", b"imagecodecs"], b"")
