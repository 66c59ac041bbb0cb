"""The six shifted functions of the CEC 2008 competition, without their bias."""

import os
import random
import re
from pathlib import Path
from typing import Any

import numpy as np

from gpuseg.errors import UsageError
from gpuseg.optimisation.problem import Problem

_SHIFT_SEED = 2008
_DECIMAL_COMMA = re.compile(r'(?<![^\s;"])[-+]?\d+,\d+(?:[eE][-+]?\d+)?(?![^\s;"])')
_CELL_END = re.compile(r"[,;]\t?|\t")


def sphere(z: np.ndarray) -> np.ndarray:
    return (z * z).sum(axis=1)


def schwefel(z: np.ndarray) -> np.ndarray:
    return abs(z).max(axis=1)


def rosenbrock(z: np.ndarray) -> np.ndarray:
    here, following = z[:, :-1], z[:, 1:]
    valley = here * (here + 2) - following  # w^2 - w' for w = z + 1, without cancellation.
    return (100 * (valley * valley) + here * here).sum(axis=1)


def rastrigin(z: np.ndarray) -> np.ndarray:
    return (z * z + 10 * _ripple(z)).sum(axis=1)


def griewank(z: np.ndarray) -> np.ndarray:
    weights = griewank_weights(z.shape[1]).astype(z.dtype)
    return sphere(z) / 4000 + (1 - np.cos(z * weights).prod(axis=1))


def ackley(z: np.ndarray) -> np.ndarray:
    radius = np.sqrt(sphere(z) / z.shape[1])
    return -20 * np.expm1(-0.2 * radius) - np.e * np.expm1(-_ripple(z).sum(axis=1) / z.shape[1])


def griewank_weights(dimensions: int) -> np.ndarray:
    return 1 / np.sqrt(np.arange(1, dimensions + 1))


def _ripple(z: np.ndarray) -> np.ndarray:
    """1 - cos(2 pi z), in a form that stays accurate near the optimum."""
    sine = np.sin(np.pi * z)
    return 2 * (sine * sine)


_HALF_WIDTHS = {
    sphere: 100,
    schwefel: 100,
    rosenbrock: 100,
    rastrigin: 5,
    griewank: 600,
    ackley: 32,
}
_BY_NAME = {function.__name__: function for function in _HALF_WIDTHS}


def problem(name: str, dimensions: int, shift: Any) -> Problem:
    function = _BY_NAME[name]
    if function is rosenbrock and dimensions < 2:
        raise UsageError("rosenbrock needs at least 2 dimensions")
    high = np.full(dimensions, float(_HALF_WIDTHS[function]))
    if shift is None:
        draws = random.Random(_SHIFT_SEED)
        offsets = np.array([draws.uniform(-0.8, 0.8) for _ in range(dimensions)]) * high
    else:
        offsets = _read_shift(shift, dimensions)
        if not (abs(offsets) <= high).all():
            raise UsageError(f"the shift of {name} must lie between -{high[0]:g} and {high[0]:g}")
    return Problem(
        name,
        -high,
        high,
        np.zeros(dimensions, bool),
        lambda x: function(x - offsets.astype(x.dtype, copy=False)),
        type_name=name.title(),
        shift=offsets,
        optimum=0.0,
    )


def _read_shift(shift: Any, dimensions: int) -> np.ndarray:
    """The first numbers of a text file or of a sequence."""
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
    """Refuses what would move numbers into the wrong places: decimal commas and empty cells."""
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
