"""The compiler refuses a struct that Python has copied wrongly."""

import pytest

from gpuseg.compute.layouts import Layout, constants
from gpuseg.cuda import compiler, compilers
from gpuseg.errors import DeviceError

pytestmark = pytest.mark.gpu
FIELDS = {"score": "d", "evaluations": "q", "pairs": "32i"}


def build(checks):
    unit = compiler.Unit("search/polish", checks=checks)
    return compiler.compile_unit(compilers.installed()[0], unit, 90)[0]


def test_a_true_copy_compiles():
    assert build(Layout("Found", **FIELDS).checks + constants(MAX_CLASSES=32))


@pytest.mark.parametrize(
    "checks",
    [
        Layout("Found", evaluations="q", score="d", pairs="32i").checks,
        Layout("Found", score="d", evaluations="q").checks,
        Layout("Found", **FIELDS | {"score": "f"}).checks,
        constants(MAX_CLASSES=15),
    ],
    ids=["order", "a field short", "type", "constant"],
)
def test_a_wrong_copy_does_not(checks):
    with pytest.raises(DeviceError, match="as in Python"):
        build(checks)
