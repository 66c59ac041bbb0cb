"""The settings that decide a mask's pixels, checked once. Free of NumPy, so `--help` is quick."""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuseg.errors import UsageError
from gpuseg.method.presets import PLAIN, PRESETS
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES, Plan

SEARCHES = (*OPTIMISERS, "exact")
CRITERIA = ("robust", "trace", "mean")
OBJECTS = ("bright", "dark")
CHANNEL_NAMES = ("red", "green", "blue")
MAX_WINDOW = 31
MAX_CLASSES = 16
MAX_PARTICLES = 1024  # A population is run by one block of threads.
MAX_STEPS = 100_000
MAX_FLATTEN = 16_384
MAX_EDGE = 95  # Nearer to the mean, every object of a clean image could be dropped.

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
    preset: str | None = None
    # Each of these is None until it is taken from the preset, or else from `PLAIN`.
    flatten: Any = None  # A radius in pixels, 0 for none, or "auto".
    sharpen: Any = None
    denoise: Any = None
    clip: Any = None  # Two percentiles, "auto" or "off".
    local_contrast: Any = None
    gamma: Any = None
    min_size: Any = None  # Pixels, or "auto".
    min_edge: Any = None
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
            _check_topology(self.search, self.topology)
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
        self._apply_preset()
        self._check_preparation()

    @functools.cached_property
    def prepares(self) -> bool:
        """Whether the levels are those of a prepared image, and not of the input."""
        changes = self.flatten, self.sharpen, self.denoise, self.clip != "off", self.gamma != 1
        return bool(self.preset) or any(changes)

    @functools.cached_property
    def sifts(self) -> bool:
        return bool(self.min_size or self.min_edge)

    @property
    def dark(self) -> bool:
        return self.object == "dark"

    @property
    def background_class(self) -> int:
        return self.classes - 1 if self.dark else 0

    @property
    def sharpen_quarters(self) -> int:
        return round(4 * self.sharpen)

    @property
    def preparation(self) -> dict[str, Any]:
        """As a report gives it, with room for what is measured."""
        given = {name: getattr(self, name) for name in PLAIN}
        if isinstance(self.clip, tuple):
            given["clip"] = "{:g},{:g}".format(*self.clip)
        measured = dict.fromkeys(
            ["object_size", "flatten_radius", "blur_radius", "min_size_pixels"]
        )
        return {"object": self.object or OBJECTS[0], **given, **measured}

    def _apply_preset(self) -> None:
        if self.preset is not None:
            _check_choice("preset", self.preset, tuple(PRESETS))
        if self.flatten is True:
            self._set("flatten", "auto")
        if self.flatten == 0 and self.local_contrast is None:
            self._set("local_contrast", False)
        for name, value in (PRESETS[self.preset] if self.preset else PLAIN).items():
            if getattr(self, name) is None:
                self._set(name, value)

    def _check_preparation(self) -> None:
        if self.flatten != "auto":
            self._check_whole("flatten", 0, MAX_FLATTEN)
        if self.min_size != "auto":
            self._check_whole("min_size", 0, 2**31 - 1)
        self._check_whole("min_edge", 0, MAX_EDGE)
        for name, lowest, highest in ("sharpen", 0, 4), ("gamma", 0.1, 10):
            self._set(name, value := _number(name, getattr(self, name)))
            if not lowest <= value <= highest:
                raise UsageError(f"{name} must be from {lowest} to {highest}, not {value:g}")
        self._set("sharpen", self.sharpen_quarters / 4)
        if not (isinstance(self.clip, str) and self.clip in ("auto", "off")):
            self._set("clip", _pair("clip", self.clip))
            if not 0 <= self.clip[0] < self.clip[1] <= 100:
                raise UsageError("clip takes a lower and a higher percentile, from 0 to 100")
        if self.local_contrast and not self.flatten:
            raise UsageError("local_contrast needs flatten")
        if (self.min_edge or self.min_size == "auto") and not self.prepares:
            raise UsageError("min_edge and an automatic min_size need flatten or a preset")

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


def _check_topology(search: str, topology: str) -> None:
    if search not in OPTIMISERS:
        raise UsageError(f"topology cannot be {topology!r}: the {search} search has no swarm")
    Plan(OPTIMISERS[search], 1, 0, topology=topology)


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
