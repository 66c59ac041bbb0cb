"""Users' problems: NumPy functions, and .cu files."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.errors import UsageError
from gpuseg.optimisation import MAX_DIMENSIONS
from gpuseg.optimisation.problem import Function, Problem, whole_number

_EQUALITY_TOLERANCE = 1e-4  # As in kernels/functions/problem.cuh.
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_PRAGMA = re.compile(r"\s*#\s*pragma\s+gpuseg\b\s*(\w*)(.*)")
_SYSTEM_INCLUDE = re.compile(r"\s*#\s*include\s*<")
_OBJECTIVE = re.compile(r"\bobjective\s*\(([^)]*)\)")
_INTERVAL = re.compile(r"\[([^][,]*),([^][,]*)\]")
_PRAGMA_EXAMPLES = {"bounds": "[-5, 5] [0, 1]", "integers": "0 2", "dim": "10"}


def from_function(
    function: Function,
    bounds: Any,
    dim: int | None,
    integers: Any,
    constraints: Function | None,
    equalities: Function | None,
) -> Problem:
    if bounds is None:
        raise UsageError("a function needs bounds: one (low, high) pair, or one for each variable")
    for name, each in ("constraints", constraints), ("equalities", equalities):
        if not (each is None or callable(each)):
            raise UsageError(f"{name} must be a function from (n, dim) to (n, count)")

    def evaluate(x: np.ndarray) -> tuple[np.ndarray, Any]:
        values, violations = _call("the function", function, x, many=False)[:, 0], 0.0
        if constraints is not None:
            excess = _call("constraints", constraints, x, many=True)
            violations += np.maximum(excess, 0.0).sum(axis=1)  # NaN stays NaN.
        if equalities is not None:
            excess = abs(_call("equalities", equalities, x, many=True)) - _EQUALITY_TOLERANCE
            violations += np.maximum(excess, 0.0).sum(axis=1)
        return values, violations

    name, variables = getattr(function, "__name__", "function"), _variables(bounds, dim, integers)
    return Problem(name, *variables, constraints is not None or equalities is not None, evaluate)


def _call(name: str, function: Function, x: np.ndarray, many: bool) -> np.ndarray:
    """Call a user's function on a copy of `x`, which it may change, and return (n, columns)."""
    result = np.asarray(function(x.copy()))
    if result.dtype.kind not in "biuf":
        raise UsageError(f"{name} must return real numbers, not {result.dtype}")
    if result.shape[:1] != x.shape[:1] or result.shape[1 + many :] not in ((), (1,)):
        wanted = f"({len(x)}, count)" if many else f"({len(x)},)"
        raise UsageError(f"{name} must return shape {wanted} for {x.shape}, not {result.shape}")
    return result.astype(np.float64).reshape(len(x), -1)


def from_file(path: str, bounds: Any, dim: int | None, integers: Any) -> Problem:
    """Load a problem from a .cu file. `bounds`, `dim` and `integers` override the file's own."""
    try:
        text = Path(path).read_text("utf-8-sig", errors="replace")
    except OSError as error:
        raise UsageError(f"{path} cannot be read ({error.strerror})") from None
    code = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text)
    objective = _OBJECTIVE.search(code)
    if objective is None:
        raise UsageError(f"{path} must define __device__ real objective(const real *x)")

    lines, includes = text.split("\n"), []
    declared: dict[str, list[Any]] = {name: [] for name in _PRAGMA_EXAMPLES}
    for index, line in enumerate(code.split("\n")):
        if pragma := _PRAGMA.match(line):
            values = _pragma_values(f"{path}:{index + 1}", pragma[1], pragma[2])
            declared[pragma[1]] += values
        elif _SYSTEM_INCLUDE.match(line):  # These cannot stand inside a namespace.
            includes += [_line_marker(index + 1, path), line]
            lines[index] = ""
    if bounds is None and not declared["bounds"]:
        raise UsageError(f"{path} needs a line such as #pragma gpuseg bounds [-5, 5]")

    constrained = "Constraints" in objective[1]
    source = [
        *includes,
        "namespace user {",
        _line_marker(1, path),
        *lines,
        _line_marker(code.count("\n", 0, objective.start()) + 1, path),
        "} __device__ real user_objective(const real *x_, Constraints &constraints_) "
        f"{{ return user::objective(x_{', constraints_' if constrained else ''}); }}\n",
    ]
    variables = _variables(
        declared["bounds"] if bounds is None else bounds,
        declared["dim"][-1] if dim is None and declared["dim"] else dim,
        declared["integers"] if integers is None else integers,
    )
    return Problem(path, *variables, constrained, source="\n".join(source))


def _line_marker(line: int, path: str) -> str:
    return f"#line {line} {json.dumps(path, ensure_ascii=False)}"


def _pragma_values(place: str, name: str, text: str) -> list[Any]:
    if name not in _PRAGMA_EXAMPLES:
        raise UsageError(f"{place}: #pragma gpuseg takes bounds, integers or dim, not {name!r}")
    values: list[Any]
    try:
        if name != "bounds":
            values = [int(word) for word in text.replace(",", " ").split()]
        elif _INTERVAL.sub("", text).strip(", \t"):
            values = []
        else:
            values = [(float(low), float(high)) for low, high in _INTERVAL.findall(text)]
    except ValueError:
        values = []
    if not values or (name == "dim" and len(values) > 1):
        raise UsageError(f"{place}: write it as #pragma gpuseg {name} {_PRAGMA_EXAMPLES[name]}")
    return values


def _variables(
    bounds: Any, dim: int | None, integers: Any
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each variable's low and high bound, and whether it is an integer."""
    try:
        pairs = np.array(bounds, np.float64, ndmin=2)
    except (TypeError, ValueError):
        pairs = np.empty(0)
    if pairs.shape[1:] != (2,) or not len(pairs):
        raise UsageError("bounds must be one (low, high) pair, or one for each variable")
    if dim is None and np.ndim(bounds) == 1:
        raise UsageError("dim is needed when one pair of bounds serves every variable")
    dim = whole_number("dim", len(pairs) if dim is None else dim, 1, MAX_DIMENSIONS)
    if len(pairs) not in (1, dim):
        raise UsageError(f"dim is {dim}, but there are bounds for {len(pairs)} variables")
    low, high = np.broadcast_to(pairs, (dim, 2)).T

    whole = np.zeros(dim, bool)
    if not (integers is None or np.iterable(integers)):
        raise UsageError(f"integers must list the indices of variables, not {integers!r}")
    for index in () if integers is None else integers:
        if isinstance(index, bool | np.bool_):
            raise UsageError("integers must list the indices of variables, not True and False")
        whole[whole_number("an index in integers", index, 0, dim - 1)] = True
    first, last = np.where(whole, np.ceil(low), low), np.where(whole, np.floor(high), high)
    with np.errstate(all="ignore"):
        wrong = np.flatnonzero(~(np.isfinite(last - first) & (first <= last)))
    for index in wrong[:1]:
        rule = "hold a whole number" if whole[index] else "run from low to high"
        given = f"{low[index]:g} to {high[index]:g}"
        raise UsageError(f"the bounds of variable {index} must be finite and {rule}, not {given}")
    return first, last, whole
