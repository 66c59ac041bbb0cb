"""`gpuseg score --instances`."""

import json
from pathlib import Path

import numpy as np
import pytest

from gpuseg.scoring.instances import match_objects
from tests.command import invoke, save

TRUTH = np.array([[1] * 10, [0] * 10, [7] * 10, [0] * 10, [900] * 10], np.uint16)
# IoUs of 1, 0.7 and exactly a half, and a stray object.
FOUND = np.array(
    [[5] * 10, [0] * 9 + [4], [2] * 7 + [0] * 3, [0] * 10, [3] * 5 + [0] * 5], np.uint8
)


def test_matches_are_counted_above_each_iou():
    assert match_objects(FOUND, TRUTH) == pytest.approx((400 / 7, (4 * 2 / 5 + 6 / 6) / 10, 4, 3))
    assert match_objects(TRUTH, TRUTH)[:2] == (100, 1)
    assert match_objects(0 * FOUND, TRUTH) == (0, 0, 0, 3)
    assert match_objects(0 * FOUND, 0 * TRUTH) == (100, 1, 0, 0)


@pytest.mark.usefixtures("folder")
def test_the_command_takes_pages_volumes_and_colours():
    def scores(*arguments):
        invoke("score", *arguments, "--instances", "--report", "r.json")
        return [round(record["f1_50"]) for record in json.loads(Path("r.json").read_text())]

    save("a.tif", np.stack([TRUTH, TRUTH * (TRUTH > 1)]))
    save("b.tif", np.stack([TRUTH, TRUTH]).astype(np.float32))
    assert scores("a.tif", "b.tif") == [100, 80]
    assert scores("a.tif", "b.tif", "--volume") == [67]
    save("a.png", np.stack([FOUND % 2, FOUND // 2, 0 * FOUND], axis=-1))
    assert scores("a.png", save("b.png", TRUTH)) == [57]


@pytest.mark.usefixtures("folder")
def test_what_is_no_label_image_is_named():
    save("b.png", TRUTH)
    save("mask.png", np.uint8(255) * (TRUTH > 0))
    assert "--render objects" in invoke("score", "mask.png", "b.png", "--instances").stderr
    save("a.tif", TRUTH / 1000)
    assert "not a label image" in invoke("score", "a.tif", "b.png", "--instances", code=1).stderr
