"""The cells' part of the quality suite."""

import numpy as np
import pytest

from gpuseg.bench import cells, samples
from gpuseg.bench.harness import BenchSettings
from tests.command import save


def test_deep_sets_are_scored_at_their_full_depth_beside_li(tmp_path):
    pytest.importorskip("skimage")
    y, x = np.indices((128, 128))
    spots = np.hypot(y % 64 - 32, x % 64 - 32) < 14
    image = np.where(spots, 1150, 1030).astype(np.uint16)  # One level, if cut to 8 bits.
    save(tmp_path / "nuclei/deep/images/a.png", image)
    save(tmp_path / "nuclei/deep/masks/a.png", spots)
    sets = samples.load_sets(BenchSettings(data=tmp_path), of_pages=False)
    np.testing.assert_array_equal(sets["deep"][0].image, image)
    noisy = samples.with_noise(sets["deep"][0], 51).image
    assert np.std(noisy - image.astype(int)) == pytest.approx(24, rel=0.05)

    found = {(row[0], row[1]): float(row[2]) for row in cells.table(sets, "cpu").rows}
    assert found["half the size", "Li"] > 90 > found["a saturated column", "Li"]
    assert all(value > 90 for (_, method), value in found.items() if method == "gpuseg")
