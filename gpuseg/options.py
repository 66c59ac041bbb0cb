"""The settings that decide a mask's pixels, checked once. Free of NumPy, so `--help` is quick."""

import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuseg.errors import UsageError
from gpuseg.optimisers import TOPOLOGIES
from gpuseg.searches import SEARCHES, check_topology

CRITERIA = ("robust", "trace", "mean")
OBJECTS = ("bright", "dark")
CHANNEL_NAMES = ("red", "green", "blue")
MAX_WINDOW = 31
MAX_CLASSES = 16
MAX_PARTICLES = 1024  # A population is run by one block of threads.
MAX_STEPS = 100_000

Pair = tuple[float, float]


@dataclass(frozen=True)
class Options:
    """Each field is the command-line option and the `segment()` keyword of the same name."""

    window: int = 3
    criterion: str = "robust"
    search: str = "pso"
    classes: int = 2
    seed: int = 0
    particles: int | None = None  # None, as for steps: chosen for the search and the classes.
    steps: int | None = None
    topology: str = TOPOLOGIES[0]
    polish: bool = True
    verify: bool = False
    threshold: tuple[Pair, ...] | None = None
    range: Pair | None = None
    channel: int | str | None = None
    ignore: float | None = None
    object: str | None = None
    invert: bool = False
    trace: bool = False  # Not a keyword: keeps the optimiser's progress for `Workspace.trace`.

    def __post_init__(self) -> None:
        self._check_whole("window", 1, MAX_WINDOW)
        if self.window % 2 == 0:
            raise UsageError(f"window must be odd, not {self.window}")
        self._check_whole("classes", 2, MAX_CLASSES)
        self._check_whole("seed", 0, 2**64 - 1)
        _check_choice("criterion", self.criterion, CRITERIA)
        _check_choice("search", self.search, SEARCHES)
        if self.topology != Options.topology:
            _check_choice("topology", self.topology, TOPOLOGIES)
            check_topology(self.search, self.topology)
        if self.particles is not None:
            self._check_whole("particles", 1, MAX_PARTICLES)
        if self.steps is not None:
            self._check_whole("steps", 0, MAX_STEPS)
        if self.object is not None:
            _check_choice("object", self.object, OBJECTS)
        if isinstance(self.channel, str):
            _check_choice("channel", self.channel, CHANNEL_NAMES)
        elif self.channel is not None:
            self._check_whole("channel", 0, 2**16)
        if self.ignore is not None:
            self._set("ignore", _number("ignore", self.ignore))
        if self.range is not None:
            low, high = _pair("range", self.range)
            if not 0 < high - low < math.inf:
                raise UsageError(f"range must run from low to high, not from {low:g} to {high:g}")
            self._set("range", (low, high))
        if self.threshold is not None:
            self._set("threshold", _threshold_pairs(self.threshold, self.classes))

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_whole(self, name: str, lowest: int, highest: int) -> None:
        value = getattr(self, name)
        if type(value) is not int:
            try:
                value = operator.index(value)
            except TypeError:
                raise UsageError(f"{name} must be a whole number, not {value!r}") from None
            self._set(name, value)
        if not lowest <= value <= highest:
            raise UsageError(f"{name} must be from {lowest} to {highest}, not {value}")


def _check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise UsageError(f"{name} takes numbers, not {value!r}") from None


def _pair(name: str, value: Any) -> Pair:
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise UsageError(f"{name} must be a pair of numbers, not {value!r}")
    first, second = _number(name, value[0]), _number(name, value[1])
    if not (math.isfinite(first) and math.isfinite(second)):
        raise UsageError(f"{name} must be finite, not {first:g},{second:g}")
    return first, second


def _threshold_pairs(value: Any, classes: int) -> tuple[Pair, ...]:
    """Accept one pair, or a sequence of them such as an earlier result's `thresholds`."""
    nested = hasattr(value, "__len__") and all(hasattr(item, "__len__") for item in value)
    pairs = tuple(_pair("threshold", item) for item in (value if nested else [value]))
    if len(pairs) != classes - 1:
        wanted = "1 threshold pair" if classes == 2 else f"{classes - 1} threshold pairs"
        raise UsageError(f"{classes} classes take {wanted}, not {len(pairs)}")
    for (s, t), (next_s, next_t) in itertools.pairwise(pairs):
        if next_s < s or next_t < t:
            raise UsageError(
                f"thresholds must not decrease, but {next_s:g},{next_t:g} follows {s:g},{t:g}"
            )
    return pairs


def parse_device(device: str) -> tuple[str, int]:
    """Split a device's name into `auto`, `cpu` or `cuda`, and the card's index."""
    if device in ("auto", "cpu", "cuda"):
        return device, 0
    kind, _, index = str(device).partition(":")
    if kind != "cuda" or not (index.isascii() and index.isdigit()):
        raise UsageError(f"device must be auto, cpu, cuda or cuda:N, not {device!r}")
    return kind, int(index)
