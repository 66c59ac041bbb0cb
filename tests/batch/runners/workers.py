from gpuseg.batch.runners.processes import nursery


def start_workers_with(monkeypatch, code):
    """Runs `code` in the process that workers are forked from."""
    ready = "from gpuseg.batch.runners.processes.nursery"
    monkeypatch.setattr(nursery, "_may_fork", lambda: False)
    monkeypatch.setattr(nursery, "_START", nursery._START.replace(ready, f"\n{code}\n{ready}"))
