"""The choice between worker processes and threads. Imports NumPy only once they are started."""

from collections.abc import Iterable, Sequence
from typing import Any

from gpuseg.batch.runners.budgets import job_count
from gpuseg.batch.settings import Settings, Task


def local_runner(
    tasks: Iterable[Task], settings: Settings, shared: Any, piped: bool = False
) -> Any:
    """`with local_runner(...) as runner: for finished in runner: ...` gives results in order."""
    jobs = job_count(settings)
    if isinstance(tasks, Sequence) and len(tasks) > 1 and not piped:
        from gpuseg.batch.runners.processes.children import start_children, suits_processes

        if suits_processes(tasks, settings, jobs) and (
            children := start_children(min(jobs, len(tasks)))
        ):
            from gpuseg.batch.runners.processes.parent import ProcessRunner

            return ProcessRunner(children, tasks, settings, shared)
    from gpuseg.batch.runners.threads import ThreadRunner

    return ThreadRunner(tasks, settings, shared, piped)
