"""Air, a holder and dense grains leave a sample's porosity as it is."""

import numpy as np
import pytest

import gpuseg
from tests.command import save, segment
from tests.objects.scenes import blobs, core

pytestmark = pytest.mark.usefixtures("folder")
Y, X = np.indices((260, 260)) - 130


def scan(extra):
    rock, porosity = core(side=200, noise=5)
    volume = np.pad(rock, ((0, 0), (30, 30), (30, 30)))
    air = np.random.default_rng(1).normal(40, 5, volume.shape)
    volume = np.where(np.hypot(Y + 4, X - 6) > 88, air, volume) * 100
    if "grains" in extra:
        volume[(blobs(volume.shape, 7, 0.06, 2) > 0) & (volume > 15000)] += 45000
    if "tube" in extra:
        volume[:, abs(np.hypot(Y, X) - 115) < 5] += 14000
    if "box" in extra:
        volume[:, abs(np.maximum(abs(Y), abs(X)) - 115) < 3] += 14000
    if "padding" in extra:
        volume[:, np.hypot(Y, X) > 128] = 0
    return volume.clip(0, 65535).astype("u2"), porosity


@pytest.mark.parametrize("specimen", [False, True])
@pytest.mark.parametrize("extra", ["air", "grains", "tube", "box", "tube, grains and padding"])
def test_the_porosity_is_that_of_the_sample(device, extra, specimen):
    volume, porosity = scan(extra)
    keywords = {"volume": True, "object": "dark", "specimen": specimen, "device": device}
    result = gpuseg.segment(volume, **keywords)
    assert result.fractions[0] == pytest.approx(porosity, abs=0.025)
    assert ("air surrounds" in result.message) != specimen
    flags = "--volume", "--object=dark", *["--specimen"] * specimen
    (record,) = records = segment(save("x.tif", volume), *flags, device=device)
    assert record["fractions"] == list(result.fractions) and "warning" not in records.stderr


def test_without_repairs_air_is_pore():
    volume, _ = scan("air")
    assert gpuseg.segment(volume, volume=True, object="dark", repair=False).fractions[0] > 0.6


def test_slices_of_only_a_holder_count_for_nothing():
    volume, porosity = scan("tube")
    volume[:3, np.hypot(Y, X) < 100] = volume[0, 0, 0]
    result = gpuseg.segment(volume, volume=True, object="dark")
    assert result.fractions[0] == pytest.approx(porosity, abs=0.03)
    assert (result.labels[:3] == 255).all()


def test_a_hollow_sample_is_no_holder():
    wall = abs(np.hypot(Y, X) - 90) < 12
    picture = (
        40
        + 140 * (wall | (np.hypot(Y, X) < 9))
        + np.random.default_rng(0).normal(0, 5, (4, 260, 260))
    )
    labels = gpuseg.segment(picture, volume=True, object="dark").labels
    assert (labels[:, wall] == 1).mean() > 0.95


@pytest.mark.parametrize("porosity", [0.2, 0.6, 0.9])
def test_a_sample_that_fills_the_frame_is_taken_whole(porosity):
    is_pore = blobs((8, 200, 200), 0, porosity, 4) > 0
    volume = 180 - 140 * is_pore + np.random.default_rng(0).normal(0, 6, is_pore.shape)
    result = gpuseg.segment(volume, volume=True, object="dark", window=1)
    assert result.message == "" and result.fractions[0] == pytest.approx(is_pore.mean(), abs=0.01)
