"""The benchmark of the searches runs, and refuses to time a wrong answer."""

import pytest
from gpuseg.cpu.search import exact, solution

from gpuseg.bench import search
from gpuseg.bench.harness import BenchSettings
from gpuseg.errors import GpusegError
from gpuseg.method.options import SEARCHES

QUICK = BenchSettings(device="cpu", quick=True)


def test_every_search_gets_a_row():
    tables = list(search.run(QUICK))
    assert all(table.rows and table.markdown() for table in tables)
    assert set(SEARCHES) <= {row[0] for row in tables[-1].rows}


def test_a_wrong_optimum_is_noticed(monkeypatch):
    def nearly_exact(scorer, classes):
        found = exact.exact(scorer, classes)
        return found._replace(pairs=(found.pairs[0] - 3 * 257, *found.pairs[1:]))

    monkeypatch.setattr(solution, "exact", nearly_exact)
    with pytest.raises(GpusegError, match="wrong result"):
        list(search.run(QUICK))
