"""Masks that the release wrote are still gpuseg's own."""

import json
import shutil
from pathlib import Path

import pytest

from tests.command import invoke, segment, tree
from tests.release.observe import STORED, write_inputs

KEPT = Path(__file__).parent / "db8371f"


@pytest.fixture
def inputs(folder):
    paths = write_inputs()
    for mask in KEPT.glob("*_seg*"):
        shutil.copy(mask, folder)
    return paths


@pytest.mark.parametrize("name", STORED)
def test_a_mask_is_skipped_replaced_and_scored(inputs, name):
    options, suffix = STORED[name]
    command, mask = [inputs[name], *options.split()], Path(f"{name}_seg.{suffix}")
    assert set(segment(*command, "--skip-existing").values("status")) == {"skipped"}
    assert mask.read_bytes() == (KEPT / mask).read_bytes()

    assert set(segment(*command, "--invert").values("output")) == {str(mask)}
    assert mask.read_bytes() != (KEPT / mask).read_bytes()

    if name != "palette":  # Three classes have no score.
        segment(*command)
        invoke("score", KEPT / mask, mask, "--report", "s.json")
        scores = Path("s.json")
        pages = 2 if name in ("imagej", "ome") else 1
        assert [each["f_measure"] for each in json.loads(scores.read_text())] == [100] * pages


def test_masks_and_overlays_are_not_taken_for_inputs(inputs):
    assert len(tree()) == 2 * len(inputs) + 1
    found = segment(".", "-o", "out").values("input")
    assert {Path(path) for path in found} == set(inputs.values())
    assert segment("bits.png", "--overlay").values("status") == ["ok"]
