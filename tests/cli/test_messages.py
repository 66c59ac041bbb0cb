"""What the commands say to a person: results, warnings, hints and completions."""

import os

import numpy as np
import pytest
from click.shell_completion import ShellComplete

from gpuseg.cli.commands import cli
from gpuseg.cli.common import COMMANDS
from gpuseg.cuda.remedies import driver_remedy
from tests.command import invoke, save, segment
from tests.data import SAMPLES
from tests.pictures import TWO, blobs

pytestmark = pytest.mark.usefixtures("folder")


def lines(records):
    """Those before the closing summary."""
    return records.stderr.split("device: ")[0].splitlines()


def test_a_padded_volume_gets_one_line_with_its_porosity():
    volume = np.full((30, 10, 10), 900, np.int16)
    volume[:, :2] = -700
    volume[:10] = volume[10:20, 4:] = -3024  # Slices with no sample, and with a narrow one.
    records = segment(save("ct.tif", volume), "--share", "file", "--ignore", -3024)
    assert records.values("left_out") == [100] * 10 + [60] * 10 + [0] * 10
    (line,) = lines(records)
    assert line.startswith("ct.tif, all 30 pages -> ct_seg.tif: threshold grey")
    assert line.endswith("class shares 28.57% 71.43%; 1,600 of 3,000 pixels left out")  # 400 / 1400


def test_channels_are_summed_apart_and_a_repeated_warning_comes_once():
    stack = np.zeros((3, 2, 8, 8), np.uint8)
    stack[0, 0, :2], stack[1, 0, :4], stack[0, 1, :6] = 200, 100, 50
    save("s.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    *pages, first, second = lines(records := segment("s.tif", "--share=page"))
    (warning,) = (line for line in records.stderr.splitlines() if "warning" in line)
    assert len(pages) == 6 and pages[3] == "s.tif page 3 (channel 1) -> s_seg.tif: constant"
    assert "channel 0" in first and "thresholds differ" in first and "62.50% 37.50%" in first
    assert "channel 1" in second and "25.00% 75.00% in the 1 that" in second
    assert warning.startswith("gpuseg: s.tif page 3 (channel 1) and 2 more: warning: only one")


def test_a_long_run_says_where_its_masks_went():
    for number in range(21):
        save(f"d/{number:02}.png", TWO)
    assert lines(segment("d")) == ["d/00.png -> d_seg/00.png, and so on (-v lists every result)"]
    assert len(lines(segment("d", "-v"))) == 21
    assert segment("d", "-q").stderr == ""


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        ("x.png", "put 'segment' before it"),
        ("segment --flatten x.png", "put INPUT before this option"),
        ("segment x.png --min-size big", "'big' is not auto or a whole number"),
        ("segment x.png --clip 5", "'5' is not auto, off or two numbers"),
    ],
)
def test_a_likely_slip_gets_a_hint(arguments, hint):
    save("x.png", TWO)
    assert hint in invoke(*arguments.split(), code=2).stderr


@pytest.mark.parametrize(
    ("option", "start", "words"),
    [("--device", "c", ["cpu", "cuda"]), ("--format", "t", ["tif"]), ("--channel", "r", ["red"])],
)
def test_values_are_completed(option, start, words):
    offered = ShellComplete(cli, {}, "gpuseg", "").get_completions(["segment", option], start)
    assert [item.value for item in offered] == words


@pytest.mark.parametrize(
    ("mask", "truth", "options"),
    [
        ("black", "black", "--object dark"),
        ("black", "white", "--object dark --truth-object bright"),
        ("white", "black", "--object bright --truth-object dark"),
    ],
)
def test_score_suggests_the_options_for_masks_drawn_another_way(mask, truth, options):
    for name, colour, shift in ("m.png", mask, 1), ("t.png", truth, 0):
        ink = np.zeros((16, 16), bool)
        ink[2:6, 2 + shift : 6 + shift] = True
        save(name, (ink == (colour == "white")).astype(np.uint8) * 255)
    said = invoke("score", "m.png", "t.png", code=int(mask != truth)).stderr
    assert (f"should it be {options}?" if mask == truth else "--truth-object") in said
    mended = invoke("score", "m.png", "t.png", *options.split())
    assert mended.stderr == "" and mended.stdout.splitlines()[1].split()[0] == "75.00"


@pytest.mark.skipif(os.name == "nt", reason="Windows has advice of its own")
@pytest.mark.parametrize("release", ["6.8.0-generic", "5.15.167.4-microsoft-standard-WSL2"])
def test_no_linux_driver_is_advised_under_wsl(release, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("platform.release", lambda: release)
    assert ("ubuntu-drivers" in driver_remedy()) == ("WSL" not in release)


def test_warnings_come_last_and_thresholds_are_rounded():
    save("d/a.png", np.zeros((8, 8), np.uint8))
    save("d/b.tif", blobs((40, 50)).astype(np.uint16) * 37)
    records = segment("d")
    *_, closing, warning = records.stderr.splitlines()
    assert "2 done" in closing and warning.startswith("gpuseg: d/a.png: warning")
    exact = records[1]["thresholds"][0]["grey"]
    assert exact % 1 and f"threshold grey {round(exact)}, " in records.stderr
    assert "grey 50.125, " in segment("d/b.tif", "--threshold=50.125").stderr


def test_the_short_help_is_one_screen():
    short, whole = (invoke("segment", flag).stdout for flag in ("-h", "--help"))
    assert len(short.splitlines()) <= 40 and "--preset" in short and "Examples" in short
    assert "--topology" in whole and "--topology" not in short


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_on_one_screen_and_all_of_it_too(command):
    short, whole = (invoke(command, flag).stdout for flag in ("-h", "--help"))
    assert len(short.splitlines()) <= 40 and max(map(len, short.splitlines())) <= 80
    options = [own for own in cli.get_command(None, command).params if own.opts[0][0] == "-"]
    assert all(own.opts[0].lstrip("-") in whole for own in options)


def test_the_samples_of_make_run_get_no_warning():
    assert "warning" not in segment(SAMPLES, "-o", "masks").stderr
    assert "no two classes stand out" in segment(SAMPLES / "hard", "-o", "masks").stderr
