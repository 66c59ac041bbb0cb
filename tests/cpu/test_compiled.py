"""How Python calls the compiled loops."""

import threading

import numpy as np
import pytest

from gpuseg.compute.layouts import Unit
from gpuseg.cpu.queue import HostQueue
from gpuseg.system import compiled
from gpuseg.system.compiled import loops


def test_arrays_that_do_not_fit_are_refused():
    levels, histogram = np.zeros((4, 4), np.uint8), np.zeros((256, 256), np.int64)
    with pytest.raises(ValueError, match="do not fit"):
        loops.count_pairs(levels, None, 2, 3, 3, histogram)
    with pytest.raises(TypeError, match="types and strides"):
        loops.count_pairs(levels[:, ::2], None, 0, 4, 3, histogram)
    assert not histogram.any()


@pytest.mark.parametrize("layout", ["8s", "9000s"])
def test_a_launch_whose_arguments_have_another_size_is_refused(layout):
    with pytest.raises(ValueError, match="do not fit"):
        HostQueue()(Unit("prepare/despeckle"), "despeckle", (1, 1), 256, layout, b"")


def test_a_loop_releases_the_gil():
    """Only then can this thread see the result half made."""
    threads = compiled.threads
    compiled.use_threads(1)
    classes, values = np.broadcast_to(np.zeros(4096, np.uint8), (5000, 4096)), np.ones(256, "u1")
    for _ in range(50):
        drawn = np.zeros(classes.shape, np.uint8)
        thread = threading.Thread(target=loops.recolour, args=(classes, 2, values, False, drawn))
        thread.start()
        while not drawn[0, 0]:
            pass
        is_half_made = not drawn[-1, -1]
        thread.join()
        if is_half_made:
            break
    compiled.use_threads(threads)
    assert is_half_made, "no other thread ran during a loop"
