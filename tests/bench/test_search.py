"""The benchmark of the searches runs, and refuses to time a wrong answer."""

import dataclasses

import pytest

from gpuseg.bench import search
from gpuseg.bench.harness import BenchSettings
from gpuseg.compute.search import exact
from gpuseg.errors import GpusegError
from gpuseg.optimisation.registry import OPTIMISERS

QUICK = BenchSettings(device="cpu", quick=True)


def test_every_optimiser_gets_a_row():
    tables = list(search.run(QUICK))
    assert all(table.rows and table.markdown() for table in tables)
    assert set(OPTIMISERS) == {row[0] for row in tables[-1].rows}


def test_a_wrong_optimum_is_noticed(monkeypatch):
    def by_another_criterion(queue, slots, used, options):
        return launches(queue, slots, used, dataclasses.replace(options, criterion="mean"))

    launches = exact.launches
    monkeypatch.setattr(exact, "launches", by_another_criterion)
    with pytest.raises(GpusegError, match="wrong result"):
        list(search.run(QUICK))
