from gpuseg.batch.runners.processes import fork_server


def start_workers_with(monkeypatch, code):
    """Runs `code` in the process that workers are forked from."""
    ready = "from gpuseg.batch.runners.processes.fork_server"
    monkeypatch.setattr(fork_server, "_may_fork", lambda: False)
    monkeypatch.setattr(
        fork_server, "_START", fork_server._START.replace(ready, f"\n{code}\n{ready}")
    )
