"""`--split` parts what touches, and nothing else."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from skimage import draw, measure

import gpuseg
from gpuseg import backend
from gpuseg.cpu.objects.runs import Runs, bits_of, rows_of
from gpuseg.method import splitting
from gpuseg.method.objects import Place
from gpuseg.pipeline import sizing
from gpuseg.pipeline.device import DirectDevice
from tests.objects import reference
from tests.objects.scenes import assert_columns, balls, blobs, properties
from tests.objects.test_measuring import MASKS, run

SIZES = st.sampled_from(["1,1,1", "1,1,2.5", "1,3,0.7"])


@pytest.mark.parametrize("radius", [5, 12, 40])
def test_touching_discs_part_at_any_scale(device, radius):
    centres = np.array([(1.5, 1.5), (1.7, 3.1), (3.2, 3.7), (1.5, 6)]) * radius
    mask = balls((5 * radius, 8 * radius), centres, radius)
    assert measure.label(mask).max() == 2
    result = gpuseg.segment(mask, device=device, split=True, measure=True)
    np.testing.assert_array_equal(result.objects > 0, mask > 0)
    assert (
        len({result.objects[tuple(at)] for at in centres.astype(int)}) == result.objects.max() == 4
    )
    assert result.measurements["area"].min() > 0.8 * np.pi * radius**2
    assert_columns(result.measurements, properties(result.objects, mask))


@pytest.mark.parametrize("radius", [3, 6, 15])
def test_an_oval_stays_whole(radius):
    for turn in np.linspace(0, np.pi, 13):
        mask = np.zeros((8 * radius, 8 * radius), np.uint8)
        mask[draw.ellipse(4 * radius + 0.3, 4 * radius, radius, 2.5 * radius, rotation=turn)] = 255
        assert gpuseg.segment(mask, device="cpu", split=True).objects.max() == 1


def test_a_long_z_step_shows_the_waist_between_stacked_balls(device):
    mask = balls((12, 40, 40), [(3.5, 20, 20), (7.5, 20, 20)], 12, (5, 1, 1))
    counts = [
        run(mask, device, split=True, pixel_size=size).objects.max() for size in ("1,1,5", None)
    ]
    assert counts == [2, 1]


def test_only_the_preset_drops_specks(device):
    mask = balls((80, 80), [(30, 30)], 20) | balls((80, 80), [(70, 70)], 5)
    nuclei = gpuseg.segment(mask, device=device, preset="nuclei", flatten=0)
    assert (nuclei.objects.max(), nuclei.labels[70, 70]) == (1, 0)
    assert 0.03 < nuclei.dropped < 0.1
    assert gpuseg.segment(mask, device=device, split=True).objects.max() == 2
    kept = gpuseg.segment(mask, device=device, preset="nuclei", flatten=0, min_size=0)
    assert kept.objects.max() == 2


@settings(max_examples=30)
@given(MASKS, st.sampled_from([(16, 16, 16), (40, 16, 23)]))
def test_distances_are_euclidean(mask, weights):
    block = mask.reshape(-1, *mask.shape[-2:]) > 0
    expected = np.floor(ndimage.distance_transform_edt(block, weights) + 1e-9)
    found = Runs.components(bits_of(rows_of(block)), block.shape).distances(weights)
    np.testing.assert_array_equal(found >> splitting.DISTANCE_BITS, expected)


@settings(max_examples=40)
@given(MASKS | st.builds(blobs, st.just((90, 130)), st.integers(0, 9), blur=st.just(5)), SIZES)
def test_kernels_and_loops_split_as_the_reference_does(device, mask, size):
    found = run(mask, device, split=True, pixel_size=size)
    expected = reference.split(mask, [*map(float, size.split(","))][: mask.ndim][::-1])
    np.testing.assert_array_equal(found.objects, expected)
    assert_columns(found.measurements, properties(expected, mask))
    on_cpu = run(mask, "cpu", split=True, pixel_size=size)
    np.testing.assert_equal(found.measurements, on_cpu.measurements)
    numbers, firsts = np.unique(found.objects[mask > 0], return_index=True)
    assert numbers.tolist() == list(range(1, len(numbers) + 1))
    assert (np.diff(firsts) > 0).all()


@pytest.mark.parametrize("shape", [(1, 5, 1500), (1, 900, 7), (700, 2, 3), (1, 620, 640)])
@pytest.mark.parametrize("gaps", [0, 1, 6])
def test_far_distances_and_wide_blurs_are_the_references(device, shape, gaps):
    block, weights, blurs = np.ones(shape, np.uint8), (16, 23, 16), [(0, 40), (1, 32), (2, 333)]
    block.flat[np.random.default_rng(gaps).integers(0, block.size, gaps)] = 0
    expected = reference.distances(block > 0, weights)
    smooth = reference.blurred(expected, blurs)
    basins, place = reference.basins(block > 0, smooth), Place(0, 0, *shape[:2])
    with DirectDevice(backend.choose(device, 3)) as direct, direct.workspace:
        labeller = direct.workspace.labeller()
        labeller.label(block, 0)
        labeller.find_distances(weights)
        before = labeller.extents(place)
        labeller.find_basins(blurs)
        after = labeller.extents(place)
        labeller.fill_tables()
    np.testing.assert_array_equal(before, reference.extents(measure.label(block), expected))
    np.testing.assert_array_equal(after, reference.extents(basins, smooth))


def test_what_does_not_fit_is_refused_with_what_would(monkeypatch):
    monkeypatch.setattr(sizing, "available_memory", lambda: 40_000_000)
    with pytest.raises(gpuseg.InputError, match="only 2 of its 5 slices fit"):
        gpuseg.segment(np.zeros((5, 1000, 1000), "u1"), device="cpu", split=True, volume=True)
