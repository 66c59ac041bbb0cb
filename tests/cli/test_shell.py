"""Pipes, signals, terminals and reports, with real processes."""

import csv
import io
import json
import os
import signal
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

import gpuseg
from gpuseg.images.formats import FORMATS
from gpuseg.images.frames import split_frames
from tests import pictures
from tests.command import GPUSEG, environment, invoke, process, save, segment, tree, white
from tests.pictures import TWO, TWO_LABELS
from tests.systems import needs_posix

pytestmark = pytest.mark.usefixtures("folder")


def encoded(picture, format="png"):
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, format)
    return stream.getvalue()


def start(*arguments, **keywords):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*GPUSEG, "segment", *arguments], env=environment(), **pipes | keywords)


def many_files(count=150, side=256):
    data = encoded(pictures.blobs((side, side)))
    os.mkdir("d")
    for number in range(count):
        Path(f"d/{number:03}.png").write_bytes(data)


def test_one_image_through_a_pipe(device):
    done = process("segment", "-", "--device", device, input=encoded(TWO, "jpeg"))
    assert done.returncode == 0 and (white(io.BytesIO(done.stdout)) == TWO_LABELS).all()
    said = done.stderr.decode()
    for part in (
        "threshold grey",
        "class shares 50.0% 50.0%",
        f"device: {device}",
        "histogram",
        "Mpx/s",
    ):
        assert part in said


@pytest.mark.parametrize(("given", "asked"), [("png", "png"), ("ppm", "pgm")])
def test_each_frame_is_answered_before_the_next_arrives(device, given, asked):
    with start("-", "--format", asked, "--device", device, "-q") as child:
        watchdog = threading.Timer(120, child.kill)
        watchdog.start()
        masks = split_frames(child.stdout)
        for seed in range(4):
            picture = pictures.blobs((30, 40), seed)
            child.stdin.write(encoded(picture, given))
            child.stdin.flush()
            assert (
                white(io.BytesIO(next(masks))) == gpuseg.segment(picture, device="cpu").labels
            ).all()
        child.stdin.close()
        assert child.wait() == 0
        watchdog.cancel()


def test_frames_keep_their_order_and_a_cut_one_is_reported():
    frames = [pictures.blobs((300 if seed % 3 else 20, 300), seed) for seed in range(12)]
    data = b"".join(encoded(frame, "ppm") for frame in frames)
    done = process(
        "segment", "-", "--format=pbm", "--jobs=4", "--report=r.jsonl", input=data + data[:50]
    )
    masks = [white(io.BytesIO(mask)) for mask in split_frames(io.BytesIO(done.stdout))]
    for mask, frame in zip(masks, frames, strict=True):
        np.testing.assert_array_equal(mask, gpuseg.segment(frame, device="cpu").labels)
    records = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert [record["page"] for record in records] == list(range(13))
    assert done.returncode == 1 and b"- frame 12: the file is truncated" in done.stderr


def test_standard_input_is_spooled_for_stacks():
    stack = pictures.blobs((3, 30, 40)) // np.array([1, 2, 3], np.uint8)[:, None, None]
    expected = gpuseg.segment(stack, device="cpu").labels
    frames = b"".join(map(encoded, stack))
    for share, data in (
        ("file", frames),
        ("all", frames),
        ("all", save("x.tif", stack).read_bytes()),
    ):
        done = process("segment", "-", "--share", share, input=data)
        np.testing.assert_array_equal(tifffile.imread(io.BytesIO(done.stdout)), expected)
    assert process("segment", "-", "-o", "out", input=frames).returncode == 0
    assert white("out/stdin.tif").shape == stack.shape


def test_empty_standard_input():
    done = process("segment", "-", "-q")
    assert (done.returncode, done.stdout, done.stderr) == (
        1,
        b"",
        f"gpuseg: -: the input is empty{os.linesep}".encode(),
    )


@needs_posix("file names")
def test_a_list_in_and_a_report_out():
    save("a/new\nline.tif", TWO), save("b.tif", TWO)
    arguments = "segment", "--files-from", "-", "-0", "-o", "masks", "--report", "-"
    done = process(*arguments, input=b"./b.tif\0./a/new\nline.tif\0")
    records = [json.loads(line) for line in done.stdout.splitlines()]
    assert [record["output"] for record in records] == ["masks/b.png", "masks/a/new\nline.png"]
    assert records[0]["thresholds"] == [{"grey": 50, "mean": 100}]
    assert process(*arguments).returncode == 0


@needs_posix("named pipes")
def test_special_files_as_targets():
    save("x.png", TWO), save("y.png", TWO)
    invoke("segment", "x.png", "y.png", "-o", "/dev/null", "--report", "/dev/null")
    assert stat.S_ISCHR(os.stat("/dev/null").st_mode) and tree() == ["x.png", "y.png"]
    os.mkfifo("pipe")
    with start("x.png", "-o", "pipe") as child:
        assert (white(io.BytesIO(Path("pipe").read_bytes())) == TWO_LABELS).all()
        child.communicate()
    assert child.returncode == 0 and stat.S_ISFIFO(os.stat("pipe").st_mode)


@needs_posix("file names")
def test_csv_keeps_names_as_text():
    names = ["=1+1.png", "-x.png", '"a,b".png', os.fsdecode(b"\xff.png")]
    for name in names:
        save(name, TWO)
    Path("bad.png").touch()
    invoke("segment", "--report", "r.csv", "--", "bad.png", *names, code=1)
    with open("r.csv", encoding="utf-8", newline="") as file:
        bad, *rows = csv.DictReader(file)
    assert [row["input"] for row in rows] == ["./=1+1.png", "./-x.png", '"a,b".png', "\\xff.png"]
    assert [rows[0][name] for name in ("grey_1", "mean_1", "fraction_0")] == ["50", "100", "0.5"]
    assert float(rows[0]["decode_ms"]) > 0 and (bad["status"], bad["grey_1"]) == ("error", "")


def test_a_record_has_the_documented_fields(device):
    (record,) = segment(save("x.png", pictures.sample("camera.png")), device=device)
    expected = {
        "input": "x.png", "page": 0, "output": "x_seg.png", "status": "ok", "message": "",
        "width": 512, "height": 512, "dtype": "uint8", "range": [0, 255], "device": device,
        "search": "pso", "criterion": "robust", "window": 3, "seed": 0,
    }  # fmt: skip
    assert {name: record[name] for name in expected} == expected
    assert (
        record["fractions"][1] == white("x_seg.png").mean() and 0.8 < record["separability"] < 0.9
    )
    times = record["timings_ms"]
    assert {"decode", "upload", "histogram", "search", "label", "download", "encode"} < set(times)
    assert (
        times.pop("total") == pytest.approx(sum(times.values()), abs=0.01) and times["search"] > 0
    )


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
@needs_posix("signals")
def test_an_interrupted_run_can_be_finished(device, name):
    stop = signal.Signals[name]
    many_files(30)
    os.mkfifo("stalls.png")  # Nothing ever comes through it, so the run cannot end by itself.
    inputs = sorted(map(str, Path("d").iterdir()))
    arguments = "-o", "out", "--device", device, "--jobs", "2"
    with start(*inputs[:5], "stalls.png", *inputs[5:], *arguments, "--report", "r.jsonl") as child:
        while child.poll() is None and not (
            Path("r.jsonl").exists() and Path("r.jsonl").read_text()
        ):
            time.sleep(0.005)
        child.send_signal(stop)
        said = child.stderr.read()
    assert child.returncode == (130 if stop == signal.SIGINT else -9) and b"Traceback" not in said
    reported = [json.loads(line) for line in Path("r.jsonl").read_text().splitlines()]
    assert all(white(record["output"]).any() for record in reported)
    again = segment("d", "-o", "out", "--skip-existing", device=device)
    skipped = {record["input"] for record in again if record["status"] == "skipped"}
    assert reported and {record["input"] for record in reported} <= skipped
    assert tree("out") == tree("d")
    assert len({Path("out", name).read_bytes() for name in tree("out")}) == 1


@pytest.mark.parametrize(
    "arguments", [("-o", "out", "--report", "-"), ("-o", "-", "--format", "pgm")]
)
def test_a_closed_pipe_ends_the_run_quietly(arguments):
    many_files(400, 32)
    with start("d", *arguments) as child:
        child.stdout.read(1)
        child.stdout.close()
        assert (child.stderr.read(), child.wait()) == (b"", 141)


@needs_posix("ulimit")
def test_a_full_disk_leaves_no_partial_file():
    import resource

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    save("d/big.png", pictures.noise((400, 400))), save("d/small.png", TWO)
    with start("d", "-q", "--device", "cpu", preexec_fn=limit_files) as child:
        said = child.stderr.read().decode()
    assert child.returncode == 1 and said.count("\n") == 1 and "d/big.png: cannot write" in said
    assert tree("d_seg") == ["small.png"]
    for arguments in ("-o", "/dev/full"), ("--report", "/dev/full"), ("-o", "d/small.png/below"):
        assert "cannot write" in invoke("segment", "d/big.png", *arguments, code=1).stderr


@needs_posix("terminals")
def test_terminals_get_a_bar_but_never_an_image():
    import termios

    many_files(30, 32)
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    termios.tcsetwinsize(terminal, (24, 80))
    with start("d", stderr=terminal) as child:
        pass
    assert child.returncode == 0 and b"0/30" in os.read(screen, 4096)
    assert b"0/30" not in process("segment", "d").stderr
    with start("d/000.png", "-o", "-", stdout=terminal) as child:
        assert b"terminal" in child.stderr.read()
    assert child.returncode == 2


def test_a_missing_gpu():
    save("x.png", TWO)
    done = process("segment", "x.png", "--device=cuda", "--report=r.csv", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 3 and done.stderr.count(b"\n") == 1 and tree() == ["x.png"]
    piped = Path("x.png").read_bytes()  # Or the job would be known to be too small for a GPU.
    done = process("segment", "-", "-o", "m.png", input=piped, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0 and b"device: cpu, because " in done.stderr
    assert b"so small" not in done.stderr
    done = process("doctor", "--device=cuda", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 3 and b"to mend: " in done.stdout


def test_doctor(device):
    lines = invoke("doctor", "--device", device).stdout.splitlines()
    found = {line[:14].strip(): line[14:].split()[0] for line in lines if line[0] != " "}
    lacks_a_library = any(format.library and format.refusal for format in FORMATS)
    assert found.pop("formats") == ("missing" if lacks_a_library else "ok")
    of_the_gpu = ["driver", "card", "compiler", "PyCUDA", "cache", "GPU self-test"] * (
        device == "cuda"
    )
    assert found == dict.fromkeys(["gpuseg", "CPU loops", "CPU self-test", *of_the_gpu], "ok")


@pytest.mark.parametrize("arguments", [["--help"], ["segment", "--help"], ["--version"]])
def test_help_loads_neither_numpy_nor_cuda(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gpuseg", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), check=True)
    assert "gpuseg" in done.stdout and "click" in done.stderr
    assert "numpy" not in done.stderr and "cuda" not in done.stderr


def test_shell_completion():
    done = process(
        _GPUSEG_COMPLETE="bash_complete", COMP_WORDS="gpuseg segment --crit", COMP_CWORD="2"
    )
    assert done.stdout == b"plain,--criterion\n"
