"""What would run on and on, or be misread in silence, is refused."""

import inspect

import numpy as np
import pytest

import gpuseg
from tests.losses.plates import run
from tests.pictures import TWO

pytestmark = pytest.mark.usefixtures("folder")
SWITCHES = [
    name
    for name, parameter in inspect.signature(gpuseg.segment).parameters.items()
    if parameter.annotation in (bool, bool | None)
]


@pytest.mark.parametrize("name", SWITCHES)
@pytest.mark.parametrize("value", ["no", "", 2, [False], np.array([True, False])])
def test_a_switch_takes_only_true_or_false(name, value):
    with pytest.raises(gpuseg.UsageError, match=f"{name} must be True or False"):
        gpuseg.segment(TWO, device="cpu", **{name: value})


def test_a_switch_may_be_numpys_or_a_number():
    plain = gpuseg.segment(TWO, device="cpu").labels
    for value in np.True_, 1, np.False_, 0:
        assert (gpuseg.segment(TWO, device="cpu", invert=value).labels == plain ^ value).all()


@pytest.mark.parametrize("name", ["history", "polish"])
def test_the_switches_of_optimize(name):
    with pytest.raises(gpuseg.UsageError, match=name):
        gpuseg.optimize("sphere", dim=2, device="cpu", **{name: "no"})


@pytest.mark.parametrize(
    ("shape", "chunks", "limit"),
    [
        ((5000, 5000), (1, 1), "10,000 chunks"),
        ((50_000, 16, 16), (1, 2, 2), "10,000 chunks"),
        ((900_000, 64, 64), (1, 64, 64), "the limit is 100,000"),
        ((900, 1000, 8, 8), (900, 1000, 8, 8), "the limit is 100,000"),
    ],
)
def test_a_small_zarr_header_cannot_ask_for_endless_work(shape, chunks, limit):
    zarr = pytest.importorskip("zarr")
    zarr.create_array("a.zarr", shape=shape, chunks=chunks, dtype="u1")
    assert limit in run("a.zarr", code=1)
