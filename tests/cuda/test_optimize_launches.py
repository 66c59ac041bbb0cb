"""However many runs `optimize` has, a launch stays short, and the answers stay the same."""

import numpy as np
import pytest

import gpuseg
from gpuseg import backend
from tests.optimising import IN_THREAD

pytestmark = pytest.mark.gpu


@pytest.fixture
def launches(monkeypatch):
    """Each one's kernel, waves of blocks, and last three arguments."""
    from gpuseg.cuda.functions.optimize import CudaSolver

    def record(solver, kernel, blocks, threads, *arguments):
        waves = -(-solver._count * blocks * threads // solver._resident_threads)
        found.append((names[id(kernel)], waves, arguments[-3:]))
        launch(solver, kernel, blocks, threads, *arguments)

    def name(solver, name, layout):
        names[id(kernel := load(solver, name, layout))] = name
        return kernel

    found, names, launch, load = [], {}, CudaSolver._launch, CudaSolver._kernel
    monkeypatch.setattr(CudaSolver, "_launch", record)
    monkeypatch.setattr(CudaSolver, "_kernel", name)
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
    monkeypatch.setattr("gpuseg.cuda.functions.optimize._STRETCH_TURNS", 200)
    (x, (_, alone)), (same_x, (waves, together)) = most_rounds(1), most_rounds(33)
    assert x == same_x and waves == 4 and together == alone // 4


def test_a_long_polish_is_cut_within_its_ticks(launches, monkeypatch):
    call = IN_THREAD | {"evaluations": 4000, "polish": 0.9, "history": True, "device": "cuda"}
    whole = gpuseg.optimize(**call)
    launches.clear()
    monkeypatch.setattr("gpuseg.cuda.functions.optimize._STRETCH_TURNS", 7)
    cut = gpuseg.optimize(**call)
    polishes = [arguments for name, _, arguments in launches if name == "polish"]
    assert max(now for now, _, _ in polishes) == 7 < polishes[0][1]
    np.testing.assert_array_equal(cut.runs[0].history, whole.runs[0].history)
    np.testing.assert_array_equal(cut.x, whole.x)
