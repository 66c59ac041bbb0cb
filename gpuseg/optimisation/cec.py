"""The boxes and shifts of the six functions in kernels/functions/cec.cuh."""

import os
import random
import re
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.errors import UsageError
from gpuseg.optimisation import DEFAULT_DIMENSIONS, MAX_DIMENSIONS
from gpuseg.optimisation.problem import Problem, whole_number

_SHIFT_SEED = 2008
_DECIMAL_COMMA = re.compile(r'(?<![^\s;"])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?![^\s;"])')
_CELL_END = re.compile(r"[,;]\t?|\t")
_HALF_WIDTHS = {"rastrigin": 5, "griewank": 600, "ackley": 32}  # The others have 100.


def problem(name: str, dim: int | None, shift: Any) -> Problem:
    dimensions = whole_number("dim", DEFAULT_DIMENSIONS if dim is None else dim, 1, MAX_DIMENSIONS)
    if name == "rosenbrock" and dimensions < 2:
        raise UsageError("rosenbrock needs at least 2 dimensions")
    high = np.full(dimensions, float(_HALF_WIDTHS.get(name, 100)))
    if shift is None:
        draws = random.Random(_SHIFT_SEED)
        offsets = np.array([draws.uniform(-0.8, 0.8) for _ in range(dimensions)]) * high
    else:
        offsets = _read_shift(shift, dimensions)
        if not (abs(offsets) <= high).all():
            raise UsageError(f"the shift of {name} must lie between -{high[0]:g} and {high[0]:g}")
    return Problem(name, -high, high, np.zeros(dimensions, bool), shift=offsets, optimum=0.0)


def _read_shift(shift: Any, dimensions: int) -> np.ndarray:
    """Return the first `dimensions` numbers of a text file or of a sequence."""
    is_file = isinstance(shift, str | os.PathLike)
    name = f"the shift file {os.fspath(shift)}" if is_file else "shift"
    try:
        numbers = _fields(Path(shift).read_text("utf-8-sig"), name) if is_file else shift
        offsets = np.array(numbers, np.float64).ravel()
    except OSError as error:
        raise UsageError(f"{name} cannot be read ({error.strerror})") from None
    except UsageError:
        raise
    except (TypeError, ValueError) as error:
        raise UsageError(f"{name} must hold only numbers ({str(error)[:80]})") from None
    if len(offsets) < dimensions:
        raise UsageError(f"{name} has {len(offsets)} numbers, too few for {dimensions} dimensions")
    return offsets[:dimensions]


def _fields(text: str, name: str) -> list[str]:
    """Split text into numbers. Refuse decimal commas and empty cells, which would misplace them."""
    if "." not in text and (pair := _DECIMAL_COMMA.search(text)):
        raise UsageError(
            f"{name} has {pair[0]}, which may be one number or two: "
            "write a decimal point, or a space after the comma"
        )
    rows = (_CELL_END.split(line) for line in text.splitlines() if line.strip())
    is_filled = [bool(cell.strip('" ')) for row in rows for cell in row]
    if is_filled != sorted(is_filled, reverse=True):  # Those after the last number move nothing.
        raise UsageError(f"{name} must hold only numbers, but has an empty cell")
    return re.findall(r'[^\s,;"]+', text)
