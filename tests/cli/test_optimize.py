"""`gpuseg optimize`, and its benchmarks."""

import csv
import importlib
import json
import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import gpuseg
from gpuseg.bench.harness import BenchSettings
from gpuseg.cli.common import Commands
from gpuseg.cli.optimize import optimize
from tests.command import tree
from tests.optimising import EXAMPLES

SMALL = "schwefel --dim 5 --evaluations 2000 --runs 3"


def invoke(arguments, code=0, device="cpu"):
    words = ["optimize", *arguments.split(), "--device", device]
    result = CliRunner().invoke(Commands(commands=[optimize]), words, catch_exceptions=False)
    assert result.exit_code == code, result.output
    assert result.stdout == ""
    return result.stderr


def test_the_summary_agrees_with_the_report(folder, device):
    Path("shift.txt").write_text("1 2\n3, 4, 5, 6\n")
    said = invoke(f"{SMALL} --shift shift.txt --polish --report runs.json", device=device)
    records = json.loads(Path("runs.json").read_text())
    bests = sorted(record["best"] for record in records)
    for label, value in zip(["best", "median", "worst"], bests, strict=True):
        assert f"{label:<8}{value:.10g}\n" in said
    shown = {line[:8].strip(): line[8:] for line in said.splitlines()}
    assert float(shown["mean"]) == pytest.approx(np.mean(bests), rel=1e-9)
    assert float(shown["std dev"]) == pytest.approx(np.std(bests, ddof=1), rel=1e-9)
    assert f" s on {device}" in said
    for record in records:
        assert (record["evaluations"], record["violation"]) == (2000, 0)
        assert record["x"] == pytest.approx([1, 2, 3, 4, 5], abs=0.01)


def test_a_python_file_gives_what_the_library_call_does(folder):
    script = runpy.run_path(EXAMPLES / "spring.py")
    keywords = {name: script[name] for name in ("bounds", "integers", "constraints")}
    found = gpuseg.optimize(script["objective"], evaluations=20000, runs=2, **keywords)
    Path("spring.py").write_text((EXAMPLES / "spring.py").read_text())
    invoke("spring.py --evaluations 20000 --runs 2 --report runs.json")
    records = json.loads(Path("runs.json").read_text())
    assert [record["x"] for record in records] == [run.x.tolist() for run in found.runs]
    assert records[0]["problem"] == "spring.py" and found.best == pytest.approx(0.01267, rel=0.05)


def test_a_python_file_may_import_its_neighbour_and_leave_the_dimensions_open(folder):
    Path("own").mkdir()
    Path("own/centre.py").write_text("CENTRE = 2")
    Path("own/f.py").write_text(
        "from centre import CENTRE\nbounds, dim = (-5, 5), 9\n"
        "def objective(x): return abs(x - CENTRE).sum(axis=1)\n"
        "if __name__ == '__main__': raise SystemExit"
    )
    invoke("own/f.py --dim 2 --report r.json")
    assert json.loads(Path("r.json").read_text())[0]["x"] == pytest.approx([2, 2], abs=1e-3)


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def cost(x): pass", "must define objective"),
        ("objective = sum", "needs a line such as bounds"),
        ("x = (", "SyntaxError"),
        ("\nimport absent", "f.py:2: ModuleNotFoundError"),
        ("bounds = [(0, 1)]\ndef objective(x):\n    return x[:, 7]", "f.py:3: IndexError"),
        ("bounds = [(0, 1)]\ndef objective(x): return x.sum()", "must return shape"),
    ],
)
def test_a_fault_in_a_python_file_is_one_line(folder, code, message):
    Path("f.py").write_text(code)
    said = invoke("f.py", code=2)
    assert message in said and said.count("\n") == 1


def test_an_infeasible_run_in_csv(folder):
    said = invoke("kocis-3 --evaluations 9 --report runs.csv", code=1)
    assert "1 of 1 found no feasible point" in said
    (row,) = csv.DictReader(Path("runs.csv").read_text().splitlines())
    assert float(row["violation"]) > 0 and float(row["x_4"]) in (0, 1)


@pytest.mark.parametrize(
    ("arguments", "code"), [(SMALL, 0), ("kocis-3 --evaluations 9000 --runs 2", 1)]
)
def test_the_plot(folder, arguments, code):
    pytest.importorskip("matplotlib")
    said = invoke(f"{arguments} --plot curve.png -q", code=code)
    assert "no run found a feasible point" in said if code else said == ""
    with Image.open("curve.png") as image:
        assert len(image.getcolors(1 << 24)) > 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("bowl --report runs.csv", "one of sphere"),
        ("missing.cu", "cannot be read"),
        ("sphere --report runs.txt", "--report takes"),
        ("sphere --plot curve.doc", "--plot takes"),
        ("sphere --report nowhere/runs.csv", "no folder nowhere"),
        ("sphere --no-polish --polish-share 0.5", "contradicts"),
    ],
)
def test_wrong_usage_is_one_line_and_writes_nothing(folder, arguments, message):
    said = invoke(arguments, code=2)
    assert message in said and said.count("\n") == 1
    assert tree() == []


def test_the_report_never_replaces_the_shift(folder):
    Path("shift.csv").write_text("1,2,3,4,5")
    assert "overwrite an input" in invoke(f"{SMALL} --shift shift.csv --report ./shift.csv", code=2)
    assert Path("shift.csv").read_text() == "1,2,3,4,5"


@pytest.mark.parametrize("suite", ["cec", "mixed"])
def test_the_benchmarks_run(suite):
    tables = importlib.import_module(f"gpuseg.bench.{suite}").run(BenchSettings("cpu", quick=True))
    assert all(len(table.rows) > 2 and table.markdown() for table in list(tables))
