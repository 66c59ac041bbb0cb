"""Running the command as a user does, and making its input files."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import tifffile
from click.testing import CliRunner
from PIL import Image

from gpuseg.cli.commands import cli
from gpuseg.images.reader import whole_image
from gpuseg.images.tag import picture_kind
from tests.data import ROOT
from tests.systems import slashed

GPUSEG = [sys.executable, "-m", "gpuseg"]


def environment(**extra):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    return {**os.environ, "PYTHONPATH": path, **extra}


def process(*arguments, input=b"", **variables):
    """In a process of its own, for what involves real standard streams."""
    command = [*GPUSEG, *map(str, arguments)]
    return subprocess.run(
        command, input=input, capture_output=True, env=environment(**variables), timeout=300
    )


def invoke(*arguments, code=0):
    """In this process, which is much quicker."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    assert "Traceback" not in result.output or "-v" in arguments
    return result


def segment(*arguments, code=0, device="cpu"):
    """Returns the records; their `stderr` is what the command said."""
    result = invoke(
        "segment", *arguments, "--device", device, "--report", ".report.json", code=code
    )
    report = Path(".report.json")
    records = Records(json.loads(report.read_text()) if report.exists() else [])
    report.unlink(missing_ok=True)
    for record in records:
        for field in "input", "output", "message":
            record[field] = record[field] and slashed(record[field])
    records.stderr = slashed(result.stderr)
    return records


class Records(list):
    def values(self, field):
        return [record[field] for record in self]


def save(path, pixels, **keywords):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npy":
        np.save(path, pixels)
    elif path.suffix == ".tif":
        colour = pixels.ndim == 3 and pixels.shape[-1] in (3, 4)
        tifffile.imwrite(
            path, pixels, **{"photometric": "rgb" if colour else "minisblack", **keywords}
        )
    else:
        Image.fromarray(pixels).save(path, **{"format": None if path.suffix else "png", **keywords})
    return path


def white(path):
    """A two-class mask as 0 and 1."""
    if str(path).endswith(".npy"):
        return np.load(path) // 255
    if str(path).endswith(".tif"):
        with Image.open(path) as image:
            pages = []
            for index in range(image.n_frames):
                image.seek(index)
                pages.append(np.asarray(image.convert("L")) // 255)
        return np.stack(pages) if len(pages) > 1 else pages[0]
    with Image.open(path) as image:
        return np.asarray(image.convert("L")) // 255


def written_by_gpuseg(path):
    """Whether it is a whole picture with gpuseg's tag."""
    image = whole_image(path)
    return bool(image and image.is_by_gpuseg and picture_kind(path))


def tree(folder="."):
    return sorted(
        path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()
    )


def contents(folder="."):
    return {name: Path(folder, name).read_bytes() for name in tree(folder)}


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.01)
