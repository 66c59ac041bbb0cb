"""Device memory for the histograms, tables and answers of a batch."""

from typing import Any

import pycuda.driver as cuda

from gpuseg.cuda.pixels.histogram import TALLY_BYTES
from gpuseg.method.options import MAX_CLASSES

TABLES_BYTES = 256 * 256 * 32
FOUND_BYTES = 16 + 4 * MAX_CLASSES
SOLUTION_BYTES = 72 + 32 * (MAX_CLASSES - 1)
SCAN_PARTS = 128  # The exact search for two classes leaves this many candidates for each slot.


class Slots:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        sizes = TABLES_BYTES, TALLY_BYTES, SCAN_PARTS * FOUND_BYTES, FOUND_BYTES, SOLUTION_BYTES
        self._memory = cuda.mem_alloc(capacity * sum(sizes))
        self.tables, self.tallies, self.exact, self.optimised, self.solutions = (
            int(self._memory) + capacity * sum(sizes[:before]) for before in range(len(sizes))
        )
        self.host_solutions = cuda.pagelocked_empty(capacity * SOLUTION_BYTES, "uint8")
        # With unified addressing, kernels reach page-locked memory at its own address.
        self.host_solutions_address = self.host_solutions.ctypes.data
        self._scratch: dict[str, tuple[int, Any]] = {}

    def scratch(self, purpose: str, size: int) -> int:
        """Memory that only some searches need. It stays in place until more is asked for."""
        if self._scratch.get(purpose, (0,))[0] < size:
            self._scratch.pop(purpose, None)  # First, so that both need not fit at once.
            self._scratch[purpose] = size, cuda.mem_alloc(size)
        return int(self._scratch[purpose][1])
