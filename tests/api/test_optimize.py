"""`gpuseg.optimize()` on the built-in problems."""

import math
import sys
from types import SimpleNamespace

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


def mixed_textbook(name, x):
    """The value and the violation, as docs/optimize.md gives them."""
    a, b, c, d, e = *x, *[0] * (5 - len(x))
    if name == "kocis-1":
        value, excesses = 2 * a + b, [1.25 - a**2 - b, a + b - 1.6]
    elif name == "kocis-2":
        value, excesses = -b + 2 * a - math.log(a / 2), [-a - math.log(a / 2) + b]
    elif name == "floudas":
        value = -0.7 * c + 5 * (a - 0.5) ** 2 + 0.8
        excesses = [-math.exp(a - 0.2) - b, b + 1.1 * c + 1, a - 1.2 * c - 0.2]
    elif name == "kocis-3":
        value = 2 * a + 3 * b + 1.5 * c + 2 * d - 0.5 * e
        excesses = [abs(a**2 + c - 1.25) - 1e-4, abs(b**1.5 + 1.5 * d - 3) - 1e-4]
        excesses += [a + c - 1.6, 1.333 * b + d - 3, e - c - d]
    else:
        s, h = c / 16, d / 16
        value = 0.6224 * s * a * b + 1.7781 * h * a**2 + 3.1661 * s**2 * b + 19.84 * s**2 * a
        volume = math.pi * a**2 * b + 4 * math.pi * a**3 / 3
        excesses = [0.0193 * a - s, 0.00954 * a - h, 1296000 - volume]
    return value, sum(max(excess, 0) for excess in excesses)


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
def test_the_formulas_hold_in_float32(name):
    shift = np.linspace(-4, 4, 12)
    for evaluations in 1, 150:
        call = {"evaluations": evaluations, "polish": 1.0, "precision": "float32"}
        found = optimize(name, dim=12, shift=shift, **call, device="cpu")
        assert found.best == pytest.approx(textbook(name, found.x - shift), rel=1e-4)


@pytest.mark.parametrize("name", MIXED_PROBLEMS)
def test_a_mixed_problem_is_its_formulas_at_random_points(device, name):
    for run in optimize(name, evaluations=2, runs=40, device=device).runs:
        assert (run.best, run.violation) == pytest.approx(mixed_textbook(name, run.x))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_optimum_is_zero_at_the_shift(name):
    problem = cec.problem(name, 10, None)
    call = {"dim": 10, "evaluations": 1, "device": "cpu"}
    start = optimize(name, **call)
    assert optimize(name, **call, shift=start.x).best == 0 < start.best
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
        value, violation = mixed_textbook(name, run.x)
        assert run.violation == 0 and violation < 1e-9
        assert value == pytest.approx(run.best)
        assert (run.x[problem.whole] % 1 == 0).all()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["kocis-3", "pressure-vessel"])
def test_narrowing_is_alike_on_both_devices(name):
    call = {"population": 40, "evaluations": 60_000, "polish": 0.01, "history": True, "seed": 3}
    gpu, cpu = (optimize(name, **call, device=device) for device in ("cuda", "cpu"))
    assert np.array_equal(gpu.runs[0].history, cpu.runs[0].history, equal_nan=True)
    assert np.array_equal(gpu.x, cpu.x)


def test_an_infeasible_answer_says_so(device):
    found = optimize("kocis-3", evaluations=20, history=True, device=device)
    assert (found.best, found.violation) == pytest.approx(mixed_textbook("kocis-3", found.x))
    assert found.violation > 0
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
    unified = vars(sys.modules["pycuda.driver"]) | {"mem_get_info": lambda: (0, 0)}
    monkeypatch.setattr("gpuseg.cuda.functions.optimize.cuda", SimpleNamespace(**unified))
    assert optimize(**call).runs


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
