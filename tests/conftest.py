import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from gpuseg import backend
from gpuseg.errors import DeviceError
from gpuseg.optimisation.registry import OPTIMISERS
from tests.data import DATA
from tests.systems import IS_WINDOWS

settings.register_profile(
    "gpuseg",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("gpuseg")
# With Dask's profiler, Python 3.11 can deadlock as a thread starts: python/cpython#106883.
os.environ["DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED"] = "False"
collect_ignore = ["cuda"] if IS_WINDOWS else []  # Their stand-in compilers are shell scripts.


def pytest_addoption(parser):
    parser.addoption("--gpu", action="store_true", help="run the CUDA tests; fail without a GPU")
    parser.addoption(
        "--strict-data",
        action="store_true",
        help="if the public data is there, fail each test that needs it and is skipped",
    )


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not IS_WINDOWS and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # Or under nohup.
        signal.signal(signal.SIGHUP, lambda *_: None)  # Unlike ignoring, this is not inherited.
    config.addinivalue_line("markers", "gpu: needs a CUDA device; runs only with --gpu")
    config.addinivalue_line("markers", "needs_data(folder): needs that folder of the public data")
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


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs_data"):
        if not (DATA / mark.args[0]).is_dir():
            pytest.skip(f"no {mark.args[0]}/ in GPUSEG_DATA ({DATA})")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.get_closest_marker("needs_data"):
        forbid_skipping(report, item.config)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A module that is skipped as it is imported has no marks yet, so its text is searched."""
    report = yield
    if report.skipped and b"needs_data(" in collector.path.read_bytes():
        forbid_skipping(report, collector.config)
    return report


def forbid_skipping(report, config):
    if config.getoption("--strict-data") and DATA.is_dir():
        report.outcome = "failed"
        report.longrepr = f"the public data is in {DATA}, so this must run. {report.longrepr[2]}"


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
