"""What crosses between a run and its worker processes."""

import mmap
import socket
import threading
from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from gpuseg import backend
from gpuseg.batch.runners.choice import local_runner
from gpuseg.batch.runners.processes import surveys
from gpuseg.batch.runners.processes.channel import Channel
from gpuseg.batch.runners.processes.parent import ProcessRunner
from gpuseg.batch.runners.processes.shared_memory import SharedPool
from gpuseg.batch.settings import Settings, Task
from gpuseg.batch.sharing import survey_on
from gpuseg.errors import InputError
from gpuseg.method.options import Options
from gpuseg.method.planes import Encoded, Plane
from tests import pictures
from tests.command import save, segment, tree
from tests.systems import needs_workers

pytestmark = [pytest.mark.usefixtures("folder"), needs_workers]


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray | None


@dataclass(slots=True)
class Parcel:
    planes: list
    outputs: list
    options: Options


def test_arrays_cross_by_reference_wherever_they_lie():
    memory, received = mmap.mmap(-1, 1 << 20), []
    ours, theirs = (Channel(end, memory) for end in socket.socketpair())
    pool, copies = SharedPool(ours.memory, 0, None), []
    inside = pool.take(5000).allocate((20, 30), ">u2")[::-1].T
    inside[...], outside = pictures.noise((30, 20)), pictures.noise((5, 7))
    encoded = Encoded("any", outside, (9, 9), np.dtype("u2"))
    for _ in range(2):
        parcel = Parcel([Plane(encoded, inverted=True)], [Pair(inside, None)], Options(window=5))
        ours.post.take(pool.by_reference(parcel, copies))
        ours.flush()
        theirs.deliver(SimpleNamespace(take=received.append))
    (plane,), (pair,) = received[0].planes, received[0].outputs
    assert plane.inverted and (plane.pixels.codec, plane.pixels.dtype) == ("any", "u2")
    np.testing.assert_array_equal(plane.pixels.data, outside)
    np.testing.assert_array_equal(pair.first, inside)
    assert (
        np.shares_memory(pair.first, inside) and [staged.output for staged in copies] == [None] * 2
    )
    assert received[0].options is received[1].options and received[0].options.window == 5
    assert encoded.data is outside


def test_a_survey_line_outlives_a_bad_page_and_a_broken_pass(monkeypatch):
    def damaged():
        yield planes[0]
        raise InputError("page 1 is damaged")

    def start_over(cpu, read, *given):
        next(iter(read()))
        return survey_on(cpu, read, *given)

    planes = [Plane(page) for page in pictures.deepen(pictures.blobs((3, 300, 500)), "u2")]
    cpu, (ours, theirs) = backend.choose("cpu", 3), socket.socketpair()
    monkeypatch.setattr(surveys, "survey_on", start_over)
    threading.Thread(target=surveys.SurveyLine(theirs).serve, args=[cpu], daemon=True).start()
    line = surveys.SurveyLine(ours)
    with pytest.raises(InputError, match="page 1"):
        line.ask(damaged, Options(), None)
    expected = survey_on(cpu, lambda: planes, Options(), None)
    assert line.ask(lambda: planes, Options(), None) == expected


@pytest.mark.gpu
def test_a_long_survey_on_the_gpu_holds_up_no_other_worker(monkeypatch):
    def slow(gpu, read, *given):
        if len(list(read())) > 2:
            for _ in range(6000):
                if len(tree("out")) >= 12:
                    break
                threading.Event().wait(0.01)
            meanwhile.append(len(tree("out")))
        return survey_on(gpu, read, *given)

    meanwhile = []
    for number in range(16):
        save(f"d/{number:02}.tif", pictures.blobs((2 if number else 5, 20, 30), number))
    expected = segment("d", "--share=file", "--jobs=1").values("thresholds")
    monkeypatch.setattr(surveys, "survey_on", slow)
    tasks = [Task(f"d/{name}", f"out/{name}", False) for name in tree("d")]
    with local_runner(tasks, Settings(device="cuda", share="file", jobs=2), {}) as runner:
        assert isinstance(runner, ProcessRunner)
        assert [record["thresholds"] for done in runner for record in done.records] == expected
    assert len(meanwhile) == 1 and meanwhile[0] >= 12
