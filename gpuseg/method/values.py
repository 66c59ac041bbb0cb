"""The kinds of value that an option can take. Each checks a value, and returns it in one form."""

import math
import operator
import re
from typing import Any, NamedTuple

from gpuseg.errors import InputError, UsageError

Pair = tuple[float, float]


class Switch:
    def check(self, name: str, value: Any) -> bool:
        if _is_many(value) or value not in (True, False, None):  # Text such as "no" is true.
            raise UsageError(f"{name} must be True or False, not {value!r}")
        return bool(value)


class Choice(NamedTuple):
    words: tuple[str, ...]

    def check(self, name: str, value: Any) -> str:
        if value not in self.words:
            raise UsageError(f"{name} must be one of {', '.join(self.words)}, not {value!r}")
        return value


class Whole(NamedTuple):
    lowest: int
    highest: int
    words: tuple[str, ...] = ()  # These may stand in place of a number.

    def check(self, name: str, value: Any) -> int | str:
        if isinstance(value, str) and value in self.words:
            return value
        try:
            value = operator.index(value)
        except TypeError:
            wanted = " or ".join(filter(None, [", ".join(self.words), "a whole number"]))
            raise UsageError(f"{name} must be {wanted}, not {value!r}") from None
        if not self.lowest <= value <= self.highest:
            raise UsageError(f"{name} must be from {self.lowest} to {self.highest}, not {value}")
        return value


class WholeOrName(Whole):
    """A number, or any text. Its `words` are the names that need no file to give them."""

    def check(self, name: str, value: Any) -> int | str:
        return value if isinstance(value, str) and value else super().check(name, value)


class Real(NamedTuple):
    bounds: Pair | None = None

    def check(self, name: str, value: Any) -> float:
        try:
            value = float(value)
        except (TypeError, ValueError):
            raise UsageError(f"{name} takes numbers, not {value!r}") from None
        if self.bounds and not self.bounds[0] <= value <= self.bounds[1]:
            raise UsageError("{} must be from {} to {}, not {:g}".format(name, *self.bounds, value))
        return value


class Reals(NamedTuple):
    """One number, or a sequence of them. An empty sequence becomes None."""

    most: int

    def check(self, name: str, value: Any) -> tuple[float, ...] | None:
        values = tuple(dict.fromkeys(Real().check(name, item) for item in _items(value)))
        if len(values) > self.most:
            raise UsageError(f"{name} takes at most {self.most} values, not {len(values)}")
        return values or None


class TwoNumbers(NamedTuple):
    words: tuple[str, ...] = ()

    def check(self, name: str, value: Any) -> Pair | str:
        if isinstance(value, str) and value in self.words:
            return value
        if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
            raise UsageError(f"{name} must be a pair of numbers, not {value!r}")
        first, second = Real().check(name, value[0]), Real().check(name, value[1])
        if not (math.isfinite(first) and math.isfinite(second)):
            raise UsageError(f"{name} must be finite, not {first:g},{second:g}")
        return first, second


class Pairs:
    """One pair, or a sequence of them such as an earlier result's `thresholds`.

    A number alone stands for a pair of it, but two numbers are always one pair.
    """

    def check(self, name: str, value: Any) -> tuple[Any, ...]:
        items = _items(value)
        if len(items) == 2 and not any(map(_is_many, items)):
            items = [items]
        pairs = (item if _is_many(item) else (item, item) for item in items)
        return tuple(TwoNumbers().check(name, pair) for pair in pairs)


Corners = tuple[tuple[float, ...], ...]
"""Where each slice starts, in voxels along z, y and x. Empty for slices on a plain grid."""


class PixelSize(NamedTuple):
    x: float
    y: float
    z: float | None
    unit: str  # Empty if only the proportions are known.
    corners: Corners = ()

    @property
    def text(self) -> str:
        """Spell the sides out, so that a decimal comma shows as the two numbers that it made."""
        sides = zip("xyz", self[:3], strict=True)
        return ", ".join(f"{axis} = {side:g} {self.unit}" for axis, side in sides if side)

    def sides(self, is_volume: bool) -> tuple[float, ...] | None:
        """Return the sides along a page's or a volume's axes, or None if one is unknown."""
        if not is_volume:
            return self.y, self.x
        return (self.z, self.y, self.x) if self.z else None


NO_UNIT = "unit"  # As ImageJ calls it.
UNITS = {unit: unit for unit in ("m", "cm", "mm", "um", "nm", "pm", "inch", NO_UNIT)} | {
    **dict.fromkeys(["\N{GREEK SMALL LETTER MU}m", "micron", "microns"], "um"),
    **dict.fromkeys(["å", "angstrom"], "Å"),
    "in": "inch",
    "": NO_UNIT,
}
_METRES = {"m": 1, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "nm": 1e-9, "pm": 1e-12}
_METRES |= {"Å": 1e-10, "inch": 0.0254}


class Lengths:
    """A pixel's sides as text such as `0.2,0.2,1.5um`, or as numbers and then perhaps a unit."""

    def check(self, name: str, value: Any) -> PixelSize:
        value = value[:4] if isinstance(value, PixelSize) else value
        sides, unit = _lengths(name, value)
        if not 0 < len(sides) <= 3:
            raise UsageError(
                f"{name} takes X,Y or X,Y,Z above 0, with decimal points and one unit at the end, "
                f"as in 0.2,0.2,1.5um; not {value!r}"
            )
        y = sides[1] if len(sides) > 1 else sides[0]
        z = sides[2] if len(sides) > 2 else None
        return PixelSize(sides[0], y, z, unit)


class Diameter(NamedTuple):
    lengths: tuple[float, ...]  # One, or the least and the greatest.
    unit: str  # Empty for pixels.

    def __str__(self) -> str:
        return f"{' to '.join(f'{each:g}' for each in self.lengths)} {self.unit or 'pixels'}"

    def in_pixels(self, size: PixelSize | None) -> list[float]:
        """Return the lengths in the shorter side of a pixel, of which `size` tells."""
        if not self.unit:
            return [*self.lengths]
        if size is None or size.unit not in _METRES:
            raise InputError(
                f"a diameter in {self.unit} needs the size of a pixel: give --pixel-size"
            )
        side = min(size.x, size.y) * _METRES[size.unit] / _METRES[self.unit]
        return [each / side for each in self.lengths]

    def typical(self, size: PixelSize | None) -> float:
        lengths = self.in_pixels(size)
        return math.sqrt(lengths[0] * lengths[-1])


class Diameters:
    """One diameter, or the least and the greatest, written like `Lengths`. No unit means pixels."""

    def check(self, name: str, value: Any) -> Diameter:
        value = (*value.lengths, value.unit) if isinstance(value, Diameter) else value
        lengths, unit = _lengths(name, value)
        if not 0 < len(lengths) <= 2 or (len(lengths) == 2 and lengths[0] >= lengths[1]):
            raise UsageError(
                f"{name} takes D or MIN,MAX above 0, with decimal points and any unit at the end, "
                f"as in 8,20.5um; not {value!r}"
            )
        return Diameter(tuple(lengths), "" if unit == NO_UNIT else unit)


def _lengths(name: str, value: Any) -> tuple[list[float], str]:
    """Return the numbers, or none unless all are above 0, and the unit that follows them."""
    text = ",".join(str(item) for item in _items(value) if item is not None)
    found = re.fullmatch(r"(.*?)[\s,]*([^\W\d]*)", text.strip().casefold(), re.DOTALL)
    assert found
    try:
        lengths = [float(part) for part in found[1].split(",")]
    except ValueError:
        return [], ""
    if not all(1e-30 < each < 1e30 for each in lengths):
        return [], ""
    if found[2] not in UNITS:
        raise UsageError(f"{name} takes m, cm, mm, um, nm, pm, Å or inch, not {found[2]!r}")
    return lengths, UNITS[found[2]]


def _is_many(value: Any) -> bool:
    is_one = isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0
    return hasattr(value, "__len__") and not is_one


def _items(value: Any) -> list[Any]:
    return list(value) if _is_many(value) else [value]


Kind = Switch | Choice | Whole | Real | Reals | TwoNumbers | Pairs | Lengths | Diameters
