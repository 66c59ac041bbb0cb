"""Some files of a run, on one worker of a Dask cluster."""

import json
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from typing import TYPE_CHECKING

from gpuseg.batch.file.steps import Models
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.budgets import start_thread
from gpuseg.batch.runners.choice import Runner, every_result, local_runner
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import OutputError
from gpuseg.method.notes import Code, Note
from gpuseg.reports.rows import Rows
from gpuseg.system.atomic import atomic_write
from gpuseg.system.privacy import Privacy

if TYPE_CHECKING:
    from distributed import Event

# A runner uses all of its machine, so a worker's threads take turns.
_machine = threading.Lock()


@dataclass
class Chunk:
    """Tasks for one worker, as one object, so that Dask does not search file names for its keys."""

    tasks: list[Task]
    settings: Settings
    models: Models
    stopping: "Event"
    _is_over = False

    def __call__(self) -> tuple[list[FileResult], str, int]:
        """Run the tasks, and return their results, the device and the number of jobs."""
        from distributed import Reschedule

        results: list[FileResult] = []
        with _machine:
            if self.stopping.is_set():
                return results, "", 1
            try:
                with local_runner(self.tasks, self.settings, self.models) as runner:
                    start_thread(lambda: self._watch(runner), "gpuseg-watch")
                    results.extend(every_result(runner))
            finally:
                self._is_over = True
                if any(done.records[0]["status"] in ("ok", "constant", "kept") for done in results):
                    self._keep_copy(results)
        if len(results) < len(self.tasks) and not self.stopping.is_set():
            raise Reschedule  # It was this worker that lost touch.
        return results, runner.describe_device(), runner.jobs

    def _watch(self, runner: Runner) -> None:
        with suppress(Exception):  # The scheduler is lost.
            while not (self._is_over or self.stopping.wait(5)):
                pass
        runner.interrupt()

    @property
    def _copy(self) -> str:
        """Return where the records are copied, beside the masks, in case the scheduler is lost."""
        target = next((task.target for task in self.tasks if task.target), "")
        folder, name = os.path.split(self.settings.locate(target))
        return os.path.join(folder, f".{name[-50:]}.gpuseg-records")

    def _keep_copy(self, results: list[FileResult]) -> None:
        gates = Privacy().gates(self.settings.sources(self.tasks), self._copy)
        kept = [(done.records, done.rows, done.origin, done.pores) for done in results]
        with suppress(OutputError), atomic_write(self._copy, gates) as file:
            file.write(json.dumps(kept).encode())

    def recover(self) -> list[FileResult] | None:
        """Read the results from the copy beside the masks. Return None if it is not there yet."""
        with suppress(OSError, ValueError), open(self._copy, "rb") as file:
            kept = json.load(file)
            for record in (record for records, *_ in kept for record in records):
                record["notes"] = tuple(Note(Code(code), text) for code, text in record["notes"])
            return [
                FileResult(
                    records,
                    rows=[*starmap(Rows, rows)],
                    origin=origin,
                    pores=[*starmap(Rows, pores)],
                )
                for records, rows, origin, pores in kept
            ]
        return None

    def discard_copy(self) -> None:
        with suppress(OSError):
            os.unlink(self._copy)
