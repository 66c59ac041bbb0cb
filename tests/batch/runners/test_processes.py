"""What crosses between a run and its worker processes."""

import mmap
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from gpuseg.batch import ownership
from gpuseg.batch.runners import choice
from gpuseg.batch.runners.buffers import PooledRoom
from gpuseg.batch.runners.choice import local_runner
from gpuseg.batch.runners.processes import children, shared_memory
from gpuseg.batch.runners.processes.parent import ProcessRunner
from gpuseg.batch.settings import Settings, Task
from gpuseg.method.options import Options
from gpuseg.method.planes import Encoded, Outputs, Plane
from gpuseg.system.limits import LIMITS
from tests import pictures
from tests.batch.runners.workers import start_workers_with
from tests.command import save, segment, tree
from tests.systems import needs_workers

pytestmark = [pytest.mark.usefixtures("folder"), needs_workers]


def test_arrays_cross_by_reference_wherever_they_lie():
    memory = mmap.mmap(-1, 1 << 20)
    pool = shared_memory.SharedPool(memory, 0, None)
    inside = pool.take(5000).allocate((20, 30), ">u2")[::-1].T
    inside[...], outside = pictures.noise((30, 20)), pictures.noise((50, 70))
    encoded, received = Encoded("any", outside, (9, 9), np.dtype("u2")), []
    for _ in range(2):
        sent = Plane(encoded, inverted=True), [Outputs(inside)], Options(window=5)
        pickled = pool.dumps([(sent, PooledRoom(pool))])
        assert len(pickled) < outside.nbytes
        received += shared_memory.loads(pickled, 1, memory)
    plane, (outputs,), options = received[0]
    assert plane.inverted and (plane.pixels.codec, plane.pixels.dtype) == ("any", "u2")
    np.testing.assert_array_equal(plane.pixels.data, outside)
    np.testing.assert_array_equal(outputs.mask, inside)
    assert np.shares_memory(outputs.mask, inside)
    assert options is received[1][2] and options.window == 5
    assert encoded.data is outside


def test_a_long_fit_holds_up_no_other_worker(device, monkeypatch):
    for number in range(16):
        save(f"d/{number:02}.tif", pictures.blobs((2 if number else 5, 20, 30), number))
    expected = segment("d", "--share=file", "--jobs=1").values("thresholds")
    start_workers_with(
        monkeypatch,
        "import os, time, gpuseg.pipeline.parts as p; real = p.Parts._read\n"
        "def slow(self, part):\n"
        "    for _ in range(6000 * (len(self._pages) > 2 and not os.path.exists('others'))):\n"
        "        if len([name for name in os.listdir('out') if name[0] != '.']) >= 12:\n"
        "            os.mkdir('others')\n"
        "            break\n"
        "        time.sleep(0.01)\n"
        "    return real(self, part)\n"
        "p.Parts._read = slow",
    )
    Path("out").mkdir()
    tasks = [Task(f"d/{name}", f"out/{name}", False) for name in tree("d")]
    with local_runner(tasks, Settings(device=device, share="file", jobs=2), {}) as runner:
        assert isinstance(runner, ProcessRunner)
        assert [record["thresholds"] for done in runner for record in done.records] == expected
    assert Path("others").is_dir()


def test_vast_files_keep_the_device_and_get_more_cores(device, monkeypatch):
    for number in range(LIMITS.process_files):
        save(f"d/{number:02}.tif", pictures.blobs((90, 80), number), tile=(16, 16))
    start_workers_with(
        monkeypatch,
        "import gpuseg.system.limits as l, gpuseg.system.compiled as c\n"
        "import gpuseg.batch.file.strips as b\n"
        "l.LIMITS.vast_bytes, l.LIMITS.strip_bytes, real = 0, 2000, b.TileRows.read\n"
        "b.TileRows.read = lambda *given: (open(f'cores{c.threads}', 'w'), real(*given))[1]",
    )
    expected, found = segment("d", "--jobs=1"), segment("d", "--jobs=3", "-o", "o", device=device)
    assert found.values("thresholds") == expected.values("thresholds")
    assert set(found.values("device")) == {device}
    assert [path.name for path in Path().glob("cores*")] == ["cores3"]


@pytest.mark.parametrize("options", [(), ("--share", "all"), ("-o", "/dev/null")])
def test_a_run_that_is_slow_to_plan_starts_its_one_fork_server_first(options, monkeypatch):
    for number in range(16):
        save(f"d/{number:02}.png", pictures.blobs((20, 30), number))
    expected = segment("d", *options, "--jobs=1").values("thresholds")
    calls = Mock()
    for module, name in (children, "start_server"), (ownership, "without_earlier_outputs"):
        calls.attach_mock(Mock(side_effect=getattr(module, name)), name)
        monkeypatch.setattr(module, name, getattr(calls, name))
    monkeypatch.setattr(choice, "_SLOW_TO_PLAN", 16)
    assert segment("d", *options, "--jobs=2").values("thresholds") == expected
    assert [call[0] for call in calls.mock_calls] == ["start_server", "without_earlier_outputs"]
