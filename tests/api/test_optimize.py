"""`gpuseg.optimize()` on the built-in problems."""

import math

import numpy as np
import pytest

from gpuseg.api.optimize import optimize
from gpuseg.errors import UsageError
from gpuseg.optimisation import FUNCTIONS, MIXED_PROBLEMS, cec, mixed
from tests.data import DATA, needs_data
from tests.optimising import FORMULAS, IN_THREAD

pytestmark = pytest.mark.usefixtures("compiled")


def textbook(name, z):
    w, n = z + 1, np.arange(1, len(z) + 1)
    cosines = np.cos(2 * np.pi * z)
    return {
        "sphere": sum(z**2),
        "schwefel": max(abs(z)),
        "rosenbrock": sum(100 * (w[:-1] ** 2 - w[1:]) ** 2 + (w[:-1] - 1) ** 2),
        "rastrigin": sum(z**2 - 10 * cosines + 10),
        "griewank": sum(z**2) / 4000 - math.prod(np.cos(z / np.sqrt(n))) + 1,
        "ackley": 20 + np.e - 20 * np.exp(-0.2 * np.mean(z**2) ** 0.5) - np.exp(cosines.mean()),
    }[name]


@pytest.mark.parametrize("call", FORMULAS, ids=lambda call: f"{call['problem']}-{call['dim']}")
def test_the_reported_value_is_the_formula_at_the_reported_point(device, call):
    shift = np.linspace(-4, 4, call["dim"])
    # Far from the optimum, Griewank's product is too small to matter.
    evaluations = 3000 if call["problem"] == "griewank" else 100
    found = optimize(
        **call, shift=shift, population=20, evaluations=evaluations, polish=0.8, device=device
    )
    tolerance = 1e-5 if "precision" in call else 1e-10
    assert found.best == pytest.approx(textbook(call["problem"], found.x - shift), rel=tolerance)
    assert (found.device, found.violation, found.evaluations) == (device, 0, evaluations)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_optimum_is_zero_at_the_shift(name):
    problem = cec.problem(name, 10, None)
    assert problem.value(problem.shift[None]) == 0
    assert (abs(problem.shift) < problem.high).all() and len(set(problem.shift)) == 10


@pytest.mark.parametrize(
    "text", ["1.5 -2\n3", "1.5,-2,3,,", "1.5;-2;3", '"1.5","-2","3"', "15e-1,-2,3", "1.5\n-2,3"]
)
def test_a_shift_file_is_read_as_spreadsheets_save_it(tmp_path, text):
    (tmp_path / "shift").write_text(text)
    assert cec.problem("sphere", 3, tmp_path / "shift").shift.tolist() == [1.5, -2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,5\n2,25\n3,5", "1,5, which may be one number or two"),
        ("4;-2,5;3", "-2,5, which"),
        ('"1,5","2,5"', "1,5, which"),
        ("1.5,,3,4", "empty cell"),
        (",1.5,2,3", "empty cell"),
        ("1.5,2,\n3,4,5", "empty cell"),
        ("1.5;2\r\n;4\r\n", "empty cell"),
        ("\t1.5\t2\t3", "empty cell"),
        ('1.5\n""\n3\n4', "empty cell"),
        ("1.5 NA 3", "'NA'"),
    ],
)
def test_a_shift_file_is_not_misread(tmp_path, text, cause):
    (tmp_path / "shift").write_text(text)
    with pytest.raises(UsageError, match=cause):
        cec.problem("sphere", 3, tmp_path / "shift")


@needs_data("cec2008")
def test_polished_cga_solves_rastrigin_with_the_official_shift():
    shift = DATA / "cec2008" / "rastrigin.txt"
    found = optimize("rastrigin", dim=20, search="cga", polish=True, shift=shift, device="cpu")
    assert found.best < 1e-8
    np.testing.assert_allclose(found.x, np.loadtxt(shift)[:20], atol=1e-5)


def test_polish_improves_within_the_same_budget(device):
    call = IN_THREAD | {"search": "ga", "evaluations": 2000, "device": device}
    plain, polished, alone = (optimize(**call, polish=share) for share in (False, True, 1.0))
    assert plain.evaluations <= polished.evaluations == alone.evaluations == 2000
    assert max(polished.best, alone.best) < plain.best / 10
    assert alone.population == 1


@pytest.mark.parametrize("name", MIXED_PROBLEMS)
def test_mixed_problems_are_solved(device, name):
    problem = mixed.PROBLEMS[name]
    shortened = 30_000 if name in MIXED_PROBLEMS[:3] else 150_000
    runs, evaluations = (10, None) if device == "cuda" else (1, shortened)
    found = optimize(name, runs=runs, evaluations=evaluations, device=device)
    assert found.search == "cga"
    solved = [run for run in found.runs if abs(run.best / problem.optimum - 1) < 1e-3]
    assert len(solved) >= 0.9 * runs
    for run in solved:
        assert run.violation == 0 and problem.violation(run.x[None]) < 1e-9
        assert problem.value(run.x[None]) == pytest.approx(run.best)
        assert (run.x[problem.whole] % 1 == 0).all()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["kocis-3", "pressure-vessel"])
def test_narrowing_matches_its_twin(name):
    call = {"population": 40, "evaluations": 60_000, "polish": 0.01, "history": True, "seed": 3}
    gpu, cpu = (optimize(name, **call, device=device) for device in ("cuda", "cpu"))
    assert np.array_equal(gpu.runs[0].history, cpu.runs[0].history, equal_nan=True)
    assert np.array_equal(gpu.x, cpu.x)


def test_an_infeasible_answer_says_so(device):
    found = optimize("kocis-3", evaluations=20, history=True, device=device)
    problem = mixed.PROBLEMS["kocis-3"]
    assert found.violation == pytest.approx(problem.violation(found.x[None])[0]) != 0
    assert found.best == pytest.approx(problem.value(found.x[None])[0])
    assert np.isnan(found.runs[0].history[:, 1]).all()


@pytest.mark.gpu
def test_runs_that_do_not_fit_together_take_turns(monkeypatch):
    call = IN_THREAD | {"runs": 5, "evaluations": 500, "history": True, "device": "cuda"}
    together = optimize(**call)
    monkeypatch.setenv("GPUSEG_DEVICE_MEMORY", "30000")
    for one, other in zip(optimize(**call).runs, together.runs, strict=True):
        assert np.array_equal(one.history, other.history)
    with pytest.raises(UsageError, match=r"a population of 400 .* GPU memory"):
        optimize(**call, population=400)


@pytest.mark.gpu
def test_a_million_individuals():
    call = IN_THREAD | {"population": 10**6, "evaluations": 2 * 10**6, "topology": "global"}
    assert optimize(**call, device="cuda").best == optimize(**call, device="cpu").best


def test_a_population_beyond_memory_is_refused(monkeypatch):
    monkeypatch.setattr("gpuseg.system.machine.available_memory", lambda: 10**9)
    with pytest.raises(UsageError, match="1,000 MB are free"):
        optimize("sphere", dim=1000, population=10**6, device="cpu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"problem": "bowl"}, "one of sphere"),
        ({"problem": 3}, "one of sphere"),
        ({"dim": 1001}, "dim must be from 1 to 1000"),
        ({"dim": 2.5}, "whole number"),
        ({"problem": "rosenbrock", "dim": 1}, "at least 2"),
        ({"problem": "floudas", "dim": 7}, "has 3 variables"),
        ({"problem": "floudas", "shift": [0]}, "takes no shift"),
        ({"bounds": (0, 1)}, "takes no bounds"),
        ({"search": "exact"}, "search must be one of"),
        ({"search": "cfo", "population": 5000}, "from 1 to 4096"),
        ({"search": "ga", "topology": "ring"}, "ga has no choice"),
        ({"search": "pso-async", "topology": "global"}, "von-neumann or ring"),
        ({"population": 10**6}, "needs more than 500000 evaluations"),
        ({"population": 90, "evaluations": 100, "polish": True}, "polish leaves 75"),
        ({"population": 1, "evaluations": 10**12}, "too many"),
        ({"evaluations": 0}, "evaluations must be"),
        ({"runs": 0}, "runs must be"),
        ({"seed": -1}, "seed must be"),
        ({"polish": math.nan}, "share"),
        ({"precision": "half"}, "precision must be"),
        ({"shift": "missing.txt"}, "cannot be read"),
        ({"shift": __file__}, "only numbers"),
        ({"shift": [1, 2]}, "too few"),
        ({"shift": [math.nan], "dim": 1}, "must lie between"),
        ({"device": "tpu"}, "device must be"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(UsageError, match=message):
        optimize(**{"problem": "sphere", "device": "cpu"} | options)
