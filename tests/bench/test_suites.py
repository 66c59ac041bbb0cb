"""Each suite runs, on small inputs, and passes its own checks. Nothing here judges a time."""

import pytest

from gpuseg.bench.harness import Table, check
from gpuseg.errors import GpusegError
from tests.command import environment, invoke
from tests.systems import IS_WINDOWS


@pytest.fixture(autouse=True)
def no_data_sets(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", environment()["PYTHONPATH"])
    monkeypatch.delenv("GPUSEG_DATA", raising=False)


@pytest.mark.parametrize(
    ("suite", "row"),
    [
        ("jobs", "| plate, LZW"),
        ("scoring", "| label images"),
        ("objects", "| ten times that"),
        ("scale", "| uint16"),
        ("vast", "| Dask"),
        ("search", "| pso"),
        ("paper", "| gpuseg, CPU"),
        ("stages", "| slide_median"),
    ],
)
def test_a_suite_prints_its_table(suite, row):
    if IS_WINDOWS and suite not in ("search", "stages"):
        pytest.skip("it pins processes to cores, or reads their peak memory, as only Linux can")
    tables = invoke("bench", suite, "--quick", "--device", "cpu").stdout
    assert row in tables and (suite != "jobs" or "| one PNG" in tables)


def test_a_stopped_suite_still_gives_the_rows_that_it_has():
    def rows():
        yield ["first"]
        raise KeyboardInterrupt

    tables = Table("title", ["job"]).filled(rows())
    assert next(tables).rows == [["first"]]
    with pytest.raises(KeyboardInterrupt):
        next(tables)


def test_a_suite_that_needs_a_gpu_says_so():
    assert "skipped: it needs a GPU" in invoke("bench", "resident", "--device", "cpu").stdout


@pytest.mark.gpu
def test_the_decoding_suite_prints_its_tables():
    tables = invoke("bench", "decoding", "--quick", "--device", "cuda").stdout
    assert "| transform" in tables and "| expand_runs" in tables


def test_a_wrong_result_is_not_timed():
    with pytest.raises(GpusegError, match="nothing is timed"):
        check(False, "the masks differ")
