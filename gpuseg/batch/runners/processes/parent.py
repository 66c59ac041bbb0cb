"""Runs many files, pages or frames in worker processes, while this process alone owns the GPU."""

import selectors
import socket
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Self

from gpuseg import backend as backends
from gpuseg.batch.file.steps import Models
from gpuseg.batch.file_result import FileResult
from gpuseg.batch.runners.batcher import Batcher, Request
from gpuseg.batch.runners.budgets import PATIENCE_SECONDS, RESULTS_AHEAD, byte_budget
from gpuseg.batch.runners.buffers import ByteBudget
from gpuseg.batch.runners.processes.children import Child
from gpuseg.batch.runners.processes.feed import Feed
from gpuseg.batch.runners.processes.fork_server import ForkServer
from gpuseg.batch.runners.processes.link import Link
from gpuseg.batch.settings import Settings, Task
from gpuseg.errors import GpusegError
from gpuseg.reports.records import failed_file
from gpuseg.system import interrupts

_MOST_GIVEN = 96  # To one worker; fewer towards the end, so that all finish together.
_MOST_PAGES_GIVEN = 4
_STARTS_TRIED = 3  # For each worker, while none succeeds.


class ProcessRunner:
    def __init__(
        self,
        children: Sequence[Child],
        tasks: Iterable[Task],
        settings: Settings,
        models: Models,
        *,
        piped: bool = False,
    ) -> None:
        self.jobs, self._fork_server = len(children), children[0].fork_server
        self._settings, self._models, self._is_piped = settings, models, piped
        self._feed, self._selector = Feed(tasks), selectors.DefaultSelector()
        self._selector.register(self._feed.bell, selectors.EVENT_READ)
        self._budget = ByteBudget(byte_budget(self.jobs))
        self._backend: backends.Backend | None = None
        self._batcher: Batcher | None = None
        self._requests: deque[Request] = deque()
        self._done: dict[int, FileResult] = {}
        self._failed_starts = self._turn = 0
        self._is_interrupted = False
        self._links = [self._greet(child) for child in children]

    def __enter__(self) -> Self:
        self._supply_and_flush()
        return self

    def describe_device(self) -> str:
        """Open the device, while the workers decode their first files, and describe it."""
        if self._backend is None:
            self._backend = backends.choose(self._settings.device, self._settings.options.window)
            for link in self._links:
                link.channel.post.use_device(self._backend.name)
            self._supply_and_flush()
            if self._backend.name == "cuda":
                self._batcher = Batcher(self._backend, self._requests)
        return self._backend.description

    def __iter__(self) -> Iterator[FileResult]:
        self.describe_device()
        batcher, feed = self._batcher, self._feed
        while not (self._is_interrupted or (feed.is_spent and self._turn == feed.taken)):
            self._supply_and_flush()
            patience = 0 if batcher and batcher.is_busy else interrupts.POLL_SECONDS
            for key, events in self._selector.select(patience):
                if not key.data:
                    feed.bell.recv(_MOST_GIVEN)
                elif events & selectors.EVENT_READ:
                    self._listen(key.data)
            if batcher:
                batcher.advance()
            while self._turn in self._done:
                yield self._done.pop(self._turn)
                self._turn += 1

    def interrupt(self) -> None:
        """Tell each worker to send its last results and end, which wakes the selector."""
        self._is_interrupted = True
        for link in self._links:
            with suppress(OSError):
                link.child.socket.shutdown(socket.SHUT_WR)

    def stop(self) -> list[FileResult]:
        self.interrupt()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for link in self._links:
            with suppress(Exception):  # Its end, or a fault that no longer matters.
                while link.tasks:
                    link.child.socket.settimeout(max(0.01, deadline - time.monotonic()))
                    link.channel.deliver(link, wait=True)
        return [self._done.pop(number) for number in sorted(self._done)]

    def __exit__(self, *exception: object) -> None:
        self._selector.close()
        self._feed.close()
        for link in self._links:
            link.child.hang_up()
        if self._batcher:
            self._batcher.close()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for link in self._links:
            link.close(max(0, deadline - time.monotonic()))
        self._links.clear()
        self._fork_server.release()

    def _greet(self, child: Child) -> Link:
        link = Link(child, self._budget, self.jobs, self._requests.append, self._done)
        share = self._budget.limit // self.jobs
        link.channel.post.start(self._settings, self._models, share, self._is_piped)
        if self._backend:
            link.channel.post.use_device(self._backend.name)
        self._selector.register(child.socket, selectors.EVENT_READ, link)
        return link

    def _supply_and_flush(self) -> None:
        feed, left = self._feed, len(self._feed.waiting)
        least = 3 if feed.is_listed and feed.taken + left >= 8 * self.jobs else 1
        most, ahead = _MOST_GIVEN, RESULTS_AHEAD
        if self._is_piped:  # Each result holds its mask.
            most, ahead = _MOST_PAGES_GIVEN, 4 * _MOST_PAGES_GIVEN * self.jobs
        wanted = max(least, min(most, left // (4 * self.jobs)))
        for link in self._links:
            if link.suspects is not None and not link.tasks:
                link.give(link.suspects[:1])
                link.suspects = link.suspects[1:] if link.tasks else None
            if left and link.suspects is None and len(link.tasks) <= wanted * 3 // 4:
                link.give(feed.take(min(wanted - len(link.tasks), self._turn + ahead - feed.taken)))
            channel = link.channel
            if channel.posted or channel.unsent:
                channel.flush()
                if link.is_sending != bool(channel.unsent):
                    link.is_sending = not link.is_sending
                    events = selectors.EVENT_READ | selectors.EVENT_WRITE * link.is_sending
                    self._selector.modify(channel.socket, events, link)

    def _listen(self, link: Link) -> None:
        try:
            link.channel.deliver(link)
        except EOFError:
            if not self._is_interrupted:
                self._replace(link)
        if link.is_ready:
            self._failed_starts = 0

    def _replace(self, link: Link) -> None:
        """Replace a dead worker. A file that crashes it or exhausts its memory fails alone."""
        self._selector.unregister(link.child.socket)
        link.child.hang_up()
        while self._batcher and self._batcher.is_busy:  # Its pages may still be on their way.
            self._batcher.advance()
        status = link.close(PATIENCE_SECONDS)
        how = f"signal {-status}" if status < 0 else f"exit code {status}"
        self._failed_starts += not link.is_ready
        if self._failed_starts > _STARTS_TRIED * self.jobs:
            raise GpusegError(f"worker processes cannot start ({how}); --jobs 1 needs none")
        if self._fork_server.status is not None:
            self._fork_server = ForkServer([])
        replacement = self._links[self._links.index(link)] = self._greet(Child(self._fork_server))
        replacement.suspects = link.suspects
        if not link.is_ready:  # It opened no file, so none is to blame.
            replacement.give(list(link.tasks.items()))
        elif link.suspects is None:
            replacement.suspects = sorted(link.tasks.items())
        else:
            cause = f"its worker died twice ({how}): the file is damaged, or memory ran out"
            options = self._settings.options
            for number, task in link.tasks.items():
                self._done[number] = FileResult([failed_file(task.input, cause, options)])
