"""A user's code in a Python file."""

import functools
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gpuseg.errors import UsageError
from gpuseg.optimisation.problem import Problem
from gpuseg.optimisation.user import from_function


def definitions(path: str) -> dict[str, Any]:
    """Run a user's Python file, and return the names that it defines."""
    if not os.path.isfile(path):
        raise UsageError(f"{path} cannot be read: there is no such file")
    sys.path.insert(0, folder := os.path.dirname(os.path.abspath(path)))  # As Python itself does.
    try:
        return blaming(path, runpy.run_path, path)
    finally:
        sys.path.remove(folder)


def from_script(path: str, **given: Any) -> Problem:
    """Load a problem from a Python file, which supplies the `from_function` arguments left None."""
    defined = definitions(path)
    if not callable(defined.get("objective")):
        raise UsageError(f"{path} must define objective(x), from shape (n, dim) to (n,)")
    found: dict[str, Any] = {
        name: defined.get(name) if value is None else value for name, value in given.items()
    }
    if found["bounds"] is None:
        raise UsageError(f"{path} needs a line such as bounds = [(-5, 5), (0, 1)]")
    found["function"] = defined["objective"]
    for name, value in found.items():
        if callable(value):
            found[name] = functools.partial(blaming, path, value)
    return replace(from_function(**found), name=path)


def blaming(path: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the user's code, and turn a fault in it into one line with its place in the file."""
    try:
        return function(*arguments)
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = "".join([f":{frame.lineno}" for frame in frames if frame.filename == path][-1:])
        raise UsageError(f"{path}{line}: {type(error).__name__}: {error}") from error
