"""`gpuseg.optimize()` on users' NumPy functions and .cu files."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpuseg.api.optimize import optimize
from gpuseg.errors import InputError, UsageError
from gpuseg.optimisation.registry import OPTIMISERS
from tests.optimising import EXAMPLES

SQUARE = "__device__ real objective(const real *x) { return x[0] * x[0]; }\n"


def squares(x):
    return (x**2).sum(axis=1)


def write(text):
    Path("mine.cu").write_text(text)
    return "mine.cu"


def test_the_manual_shows_the_examples_as_they_are():
    manual = (EXAMPLES.parent / "optimize.md").read_text("utf-8")
    assert (EXAMPLES / "spring.py").read_text("utf-8") in manual
    assert "(examples/decay.py)" in manual and "(examples/spring.cu)" in manual


def test_the_numpy_example(capsys):
    runpy.run_path(EXAMPLES / "decay.py")
    assert capsys.readouterr().out == "[3.0, 1.5, 0.5]\n"


@pytest.mark.gpu
def test_the_cuda_example():
    found = optimize(EXAMPLES / "spring.cu", runs=5)
    assert found.best == pytest.approx(0.012666, rel=1e-3)
    assert (found.violation, found.x[2] % 1, found.device) == (0, 0, "cuda")


@pytest.mark.parametrize("search", OPTIMISERS)
@pytest.mark.parametrize("constraints", [None, lambda x: x[:, 0] - 0.5])
def test_every_evaluation_is_counted(search, constraints):
    calls = []

    def counted(x):
        calls.append(len(x))
        return squares(x)

    options = {"evaluations": 1001, "population": 10, "constraints": constraints, "polish": True}
    found = optimize(counted, (-1, 1), 2, search, **options)
    assert sum(calls) == found.evaluations == 1001


@pytest.mark.parametrize("search", OPTIMISERS)
@pytest.mark.parametrize("constraints", [None, lambda x: np.where(x[:, 0] < 0.6, np.nan, 0)])
def test_nan_never_wins(search, constraints):
    def holed(x):
        return np.where(x[:, 0] < 0.5, np.nan, squares(x))

    options = {"evaluations": 2000, "constraints": constraints, "polish": True}
    found = optimize(holed, (-1, 1), 2, search, **options)
    edge = 0.5 if constraints is None else 0.6
    assert found.best == pytest.approx(edge**2, rel=0.01) and found.x[0] >= edge


@pytest.mark.parametrize("search", OPTIMISERS)
def test_nothing_but_nan_is_an_error(search):
    with pytest.raises(InputError, match="NaN"):
        optimize(lambda x: x[:, 0] * np.nan, [(0, 1)], search=search, evaluations=600)


@pytest.mark.parametrize("failing_call", [1, 5, 40])
@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt()])
def test_what_a_function_raises_reaches_the_caller(failing_call, error):
    calls = []

    def failing(x):
        calls.append(x)
        if len(calls) == failing_call:
            raise error
        return squares(x)

    with pytest.raises(type(error)) as raised:
        optimize(failing, (-1, 1), 2, population=10, evaluations=400, polish=0.5)
    assert raised.value is error and len(calls) == failing_call


def test_a_program_may_end_while_a_daemon_thread_optimises():
    program = """if True:
        import threading, time, gpuseg
        called = threading.Event()
        arguments = lambda x: called.set() or x[:, 0], (0, 1), 2
        endless = lambda: gpuseg.optimize(*arguments, runs=9999)
        threading.Thread(target=endless, daemon=True).start()
        called.wait()
        slow_to_go = type("Slow", (), {"__del__": lambda _, sleep=time.sleep: sleep(0.2)})()
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_function_may_itself_optimise():
    def nested(x):
        optimize(squares, (2, 9), 3, "ga", integers=[0], evaluations=30, population=5, runs=2)
        return squares(x)

    call = {"bounds": (-1, 1), "dim": 2, "evaluations": 100, "population": 10, "polish": True}
    assert np.array_equal(optimize(nested, **call).x, optimize(squares, **call).x)


@pytest.mark.parametrize("problem", [squares, "sphere"])
def test_progress_rises_to_the_end(problem):
    shares = []
    call = {"bounds": (0, 1)} if callable(problem) else {}
    optimize(problem, **call, dim=2, evaluations=640, runs=2, device="cpu", progress=shares.append)
    assert shares == sorted(shares) and shares[-1] == 1
    assert len(shares) >= (18 if callable(problem) else 2)


def test_integers_inequalities_and_equalities():
    def spoiling(x):
        values = squares(x - [0, 0, 7.4])
        x[:] = np.nan
        return values

    found = optimize(
        spoiling,
        [(-5, 5), (-5, 5), (0.5, 20)],
        integers=[2],
        constraints=lambda x: np.column_stack([1 - x[:, 0], x[:, 2] - 6.5]),
        equalities=lambda x: x[:, 1] - 2,
        evaluations=40_000,
    )
    assert found.violation == 0
    np.testing.assert_allclose(found.x, [1, 2, 6], atol=2e-3)


@pytest.mark.parametrize("sign", [1, -1])
def test_bounds_are_reached_but_never_passed(sign):
    bounds = [(0.1, 0.3), (-2, 3), (4, 4)]
    found = optimize(
        lambda x: sign * x.sum(axis=1), bounds, None, "pso", integers=[1], evaluations=3000
    )
    assert found.x.tolist() == [pair[sign < 0] for pair in bounds]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bounds": None}, "needs bounds"),
        ({"bounds": (0, 1)}, "dim is needed"),
        ({"bounds": [1, 2, 3]}, "one .low, high. pair"),
        ({"bounds": "wide"}, "one .low, high. pair"),
        ({"bounds": [(0, 1), (1, 0)]}, "variable 1 must be finite and run from low to high"),
        ({"bounds": [(0, np.inf)]}, "must be finite"),
        ({"bounds": [(0.2, 0.8)], "integers": [0]}, "hold a whole number"),
        ({"bounds": [(0, 1e60)], "precision": "float32"}, "too wide"),
        ({"dim": 3}, "bounds for 2 variables"),
        ({"integers": [2]}, "from 0 to 1"),
        ({"integers": [True, False]}, "indices"),
        ({"constraints": [squares]}, "must be a function"),
        ({"problem": np.sum}, r"must return shape \(64,\)"),
        ({"problem": np.abs}, r"must return shape \(64,\)"),
        ({"problem": lambda x: x[:, 0] * 1j}, "real numbers"),
        ({"device": "cuda"}, "runs on the CPU"),
    ],
)
def test_a_wrong_function_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        optimize(**{"problem": squares, "bounds": [(0, 1)] * 2} | options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SQUARE, "needs a line such as"),
        ("// #pragma gpuseg bounds [0, 1]\n" + SQUARE, "needs a line such as"),
        ("#pragma gpuseg bounds [0, 1]\n// objective(x)", "must define"),
        (SQUARE + "#pragma gpuseg bound [0, 1]", "mine.cu:2: .* not 'bound'"),
        (SQUARE + "/*\n*/\n#pragma gpuseg bounds [0, 1] 2", "mine.cu:4: write it as"),
        (SQUARE + "#pragma gpuseg integers x", "mine.cu:2: write it as"),
        (SQUARE + "#pragma gpuseg bounds [0, 1]", "runs on the GPU"),
    ],
)
def test_a_wrong_file_is_refused(folder, text, message):
    with pytest.raises(UsageError, match=message):
        optimize(write(text), device="cpu")


@pytest.mark.gpu
def test_a_compile_error_points_at_the_users_line(folder):
    text = "#include <cfloat>\n#pragma gpuseg bounds [0, 1]\n\n" + SQUARE.replace(
        "x[0];", "\noops;"
    )
    with pytest.raises(UsageError, match=r"^mine.cu:5: .*oops"):
        optimize(write(text), device="cuda")


@pytest.mark.gpu
def test_many_variables_nan_and_names_that_gpuseg_uses_too(folder):
    text = """
        #pragma gpuseg bounds [-3, 3]
        #pragma gpuseg dim 33
        #pragma gpuseg integers 0 32
        #define T 1.25
        __device__ real mix(real value) { return (value - T) * (value - T); }
        __device__ real objective(const real *x) {
            real total = 0;
            for (int i = 0; i < DIM; ++i) total += mix(x[i]);
            return x[1] > 1 ? nan("") : total;
        }
    """
    call = {"population": 24, "evaluations": 8000, "polish": 0.3, "search": "cga"}
    found = optimize(write(text), **call, device="cuda")

    def twin(x):
        return np.where(x[:, 1] > 1, np.nan, np.cumsum((x - 1.25) ** 2, axis=1)[:, -1])

    assert np.array_equal(found.x, optimize(twin, (-3, 3), 33, integers=[0, 32], **call).x)
    np.testing.assert_allclose(found.x, [1, 1, *[1.25] * 30, 1], atol=0.02)
