"""The objects' part of the quality suite."""

import numpy as np
import pytest

from gpuseg.bench import instances
from gpuseg.bench.harness import BenchSettings
from tests.command import save


def test_touching_nuclei_are_scored_in_pages_and_stacks(tmp_path):
    pytest.importorskip("skimage")
    z, y, x = np.indices((25, 96, 96))
    apart = [np.hypot(np.hypot(2 * (z - 12), y - 48), x - centre) for centre in (33, 63)]
    truth = np.where(np.minimum(*apart) < 17, 1 + (x > 48), 0).astype(np.uint16)
    image = np.where(truth, 900, 100).astype(np.uint16)
    for folder, part in ("nuclei/pair", 12), ("volumes/pair", np.s_[:]):
        save(tmp_path / folder / "images/a.tif", image[part])
        save(tmp_path / folder / "objects/a.tif", truth[part])
    page, changes, stack = instances.tables(BenchSettings(device="cpu", data=tmp_path))
    assert [page.columns[1], stack.columns[1]] == ["pair", "pair a"]
    assert [row[-1] for row in changes.rows if "nuclei" in row[0]] == ["0 of 1"] * 3
    for table in page, stack:
        scores = {row[0]: float(row[1]) for row in table.rows}
        assert scores["gpuseg --preset nuclei"] == scores["watershed recipe"] == 100
        assert scores["gpuseg --preset cells"] < 70
