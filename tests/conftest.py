import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from gpuseg import backend
from gpuseg.errors import DeviceError
from gpuseg.optimisation.registry import OPTIMISERS
from tests.systems import IS_WINDOWS

settings.register_profile(
    "gpuseg",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("gpuseg")
collect_ignore = ["cuda"] if IS_WINDOWS else []  # Their stand-in compilers are shell scripts.


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the CUDA tests; fail without a GPU")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not IS_WINDOWS and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # Or under nohup.
        signal.signal(signal.SIGHUP, lambda *_: None)  # Unlike ignoring, this is not inherited.
    config.addinivalue_line("markers", "gpu: needs a CUDA device; runs only with --gpu")
    if config.getoption("--gpu"):
        try:
            backend.choose("cuda", 3)
        except DeviceError as error:
            pytest.exit(f"the CUDA tests cannot run: {error}", returncode=1)


def pytest_collection_modifyitems(config, items):
    """`--gpu` selects the CUDA tests, and its absence all the others."""
    wanted = config.getoption("--gpu")
    others = [item for item in items if bool(item.get_closest_marker("gpu")) != wanted]
    config.hook.pytest_deselected(items=others)
    items[:] = [item for item in items if bool(item.get_closest_marker("gpu")) == wanted]


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def class_kernels(pytestconfig):
    """Compiles what the tests of several classes need side by side, not one after another."""
    if not pytestconfig.getoption("--gpu"):
        return
    from gpuseg.compute.search import exact, heuristic
    from gpuseg.cuda.pixels import draw, histogram

    units = [exact.UNIT, heuristic.POLISH, *(heuristic.unit(name, 8) for name in OPTIMISERS)]
    units += [heuristic.unit("pso", classes) for classes in (3, 4, 5, 16)]
    for side in 1, 3, 9:
        units += [histogram.unit(side), draw.unit(side, two_values=False)]
    card = backend.choose("cuda", 3).device
    with card:
        card.load(units)


@pytest.fixture(scope="session")
def compiled(pytestconfig):
    """The same for the tests of `optimize`."""
    if pytestconfig.getoption("--gpu"):
        from gpuseg.bench.harness import BenchSettings
        from gpuseg.bench.optimising import warm_up
        from tests.optimising import CALLS

        warm_up(BenchSettings(device="cuda"), CALLS)


@pytest.fixture
def folder(tmp_path):
    """An empty folder, which is also the working directory."""
    before = os.getcwd()
    os.chdir(tmp_path)
    yield tmp_path
    os.chdir(before)
