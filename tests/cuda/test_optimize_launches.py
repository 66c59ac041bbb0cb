"""However many runs `optimize` has, a launch stays short, and the answers stay the same."""

import numpy as np
import pytest

import gpuseg
from gpuseg import backend
from tests.optimising import IN_THREAD, IN_WARP

pytestmark = pytest.mark.gpu


@pytest.fixture
def launches(monkeypatch):
    """Each one's kernel, waves of blocks, and last three arguments."""
    from gpuseg.cuda.functions.optimize import CudaSolver

    def record(solver, name, blocks, threads, layout, *arguments):
        waves = -(-solver.count * blocks * threads // solver.resident_threads)
        found.append((name, waves, arguments[-3:]))
        launch(solver, name, blocks, threads, layout, *arguments)

    found, launch = [], CudaSolver.launch
    monkeypatch.setattr(CudaSolver, "launch", record)
    return found


def test_more_runs_take_fewer_rounds_to_a_launch(launches, monkeypatch):
    def most_rounds(runs):
        launches.clear()
        found = gpuseg.optimize("kocis-1", evaluations=15000, runs=runs, device="cuda")
        played = [launch[1:] for launch in launches if launch[0] == "play_rounds"]
        rounds = [(waves, last - first + 1) for waves, (first, last, _) in played]
        return found.runs[0].x.tolist(), max(rounds)

    card = backend.choose("cuda", 3).device
    monkeypatch.setattr(card, "multiprocessors", 1)
    monkeypatch.setattr("gpuseg.compute.solver.STRETCH_TURNS", 200)
    (x, (_, alone)), (same_x, (waves, together)) = most_rounds(1), most_rounds(33)
    assert x == same_x and waves == 4 and together == alone // 4


def test_a_long_polish_is_cut_within_its_ticks(launches, monkeypatch):
    call = IN_THREAD | {"evaluations": 4000, "polish": 0.9, "history": True, "device": "cuda"}
    whole = gpuseg.optimize(**call)
    launches.clear()
    monkeypatch.setattr("gpuseg.compute.solver.STRETCH_TURNS", 7)
    cut = gpuseg.optimize(**call)
    polishes = [arguments for name, _, arguments in launches if name == "polish"]
    assert max(now for now, _, _ in polishes) == 7 < polishes[0][1]
    np.testing.assert_array_equal(cut.runs[0].history, whole.runs[0].history)
    np.testing.assert_array_equal(cut.x, whole.x)


@pytest.mark.parametrize(
    ("population", "runs", "shared_bytes", "device_bytes", "in_arcs"),
    [
        (17, 4, 48 << 10, 1 << 20, True),  # An arc and its ends go more than once round the ring.
        (301, 1, 24 << 10, 1 << 20, True),  # More arcs than the card holds, and fewer generations.
        (70, 3, 48 << 10, 200_000, True),  # The runs take turns.
        (70, 1, 48 << 10, 60_000, False),  # No room for a second copy.
        (70, 1, 16 << 10, 1 << 20, False),
    ],
)
def test_a_ring_in_arcs_matches_the_cpu(
    population, runs, shared_bytes, device_bytes, in_arcs, monkeypatch
):
    from gpuseg.cuda.functions import ring

    cuts, cut = [], ring.cut
    monkeypatch.setattr(ring, "cut", lambda *given: cuts.append(given) or cut(*given))
    card = backend.choose("cuda", 3).device
    monkeypatch.setattr(card, "multiprocessors", 3)
    monkeypatch.setattr(card, "shared_bytes", shared_bytes)
    monkeypatch.setenv("GPUSEG_DEVICE_MEMORY", str(device_bytes))
    monkeypatch.setattr("gpuseg.compute.solver.STRETCH_TURNS", 25)
    call = IN_WARP | {"topology": "ring", "population": population, "runs": runs, "history": True}
    gpu, cpu = (
        gpuseg.optimize(**call, evaluations=population * 29, device=device)
        for device in ("cuda", "cpu")
    )
    assert bool(cuts) == in_arcs
    for ours, theirs in zip(gpu.runs, cpu.runs, strict=True):
        np.testing.assert_array_equal(ours.history, theirs.history)
        np.testing.assert_array_equal(ours.x, theirs.x)
