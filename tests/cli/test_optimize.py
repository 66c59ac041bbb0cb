"""`gpuseg optimize`, and its benchmarks."""

import csv
import importlib
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

from gpuseg.bench.harness import BenchSettings
from gpuseg.cli.common import Commands
from gpuseg.cli.optimize import optimize
from tests.command import tree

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
    assert f" s on {device}" in said
    for record in records:
        assert (record["evaluations"], record["violation"]) == (2000, 0)
        assert record["x"] == pytest.approx([1, 2, 3, 4, 5], abs=0.01)


def test_an_infeasible_run_in_csv(folder):
    assert "1 of 1 found no feasible point" in invoke("kocis-3 --evaluations 9 --report runs.csv")
    (row,) = csv.DictReader(Path("runs.csv").read_text().splitlines())
    assert float(row["violation"]) > 0 and float(row["x_4"]) in (0, 1)


@pytest.mark.parametrize("arguments", [SMALL, "kocis-3 --evaluations 9000 --runs 2"])
def test_the_plot(folder, arguments):
    pytest.importorskip("matplotlib")
    assert invoke(f"{arguments} --plot curve.png -q") == ""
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
