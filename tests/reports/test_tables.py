"""A table's numbers are spelt as Python spells them, and its rows are sealed where they end."""

import json

import numpy as np
import pytest

from gpuseg.reports import seals
from gpuseg.reports.rows import Rows, csv_lines
from gpuseg.reports.tables import encode

EDGES = np.array([0, 1, 0.1, 1e-4, 1e-5, 1e15, 1e16, 1e22, 2.0**53, 2.0**63, 5e-324, 1e308])


@pytest.mark.parametrize("as_csv", [True, False])
def test_rows_are_those_of_pythons_own_modules(as_csv):
    random = np.random.default_rng(0)
    bits = random.integers(-(2**63), 2**63, 5000)
    usual = random.random(5000) * 10.0 ** random.integers(-6, 18, 5000)
    near = [np.nextafter(EDGES, 0), EDGES, np.nextafter(EDGES, np.inf), [np.inf, np.nan]]
    reals = np.concatenate([bits.view(float), usual, usual.round(), usual.round(2), *near])
    reals = np.append(reals, -reals)
    wholes = np.resize(np.append(bits >> random.integers(0, 64, 5000), -(2**63)), len(reals))
    source, unit = {"input": 'a,"é" 5%.tif', "channel": None}, np.full(len(reals), "µm")
    columns = {"real": reals, "unit": unit, "whole": wholes, "flag": wholes > 0}
    rows = [
        [*source.values(), real if np.isfinite(real) else None, *others]
        for real, *others in zip(*(own.tolist() for own in columns.values()), strict=True)
    ]
    named = (dict(zip([*source, *columns], row, strict=True)) for row in rows)
    expected = csv_lines(rows) if as_csv else "".join(json.dumps(row) + "\n" for row in named)
    assert encode(source, columns, as_csv).lines.split("\n") == expected.split("\n")


def test_a_line_break_within_quotes_gets_no_digest():
    cells = [['a"\r\nb.tif', 1, "é\r\n"], ['a"\r\nb.tif', 2, ""]]
    (rows,) = seals.sealed([Rows(["input", "object", "name"], csv_lines(cells))], "0" * 8, True)
    digest = rows.lines[-18:-2]
    assert rows.lines == csv_lines([*row, digest] for row in cells)
