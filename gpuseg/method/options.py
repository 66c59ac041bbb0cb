"""The settings that decide a mask's pixels, checked once. Free of NumPy, so `--help` is quick."""

import functools
from dataclasses import field, fields, replace
from typing import Any, NamedTuple

from gpuseg.method.checks import MAX_STEPS, check_together
from gpuseg.method.criteria import CRITERIA, VARIANCES, Criteria
from gpuseg.method.notes import Notes
from gpuseg.method.presets import NO_PRESET, PRESETS, Rules
from gpuseg.method.values import (
    Choice,
    Diameter,
    Diameters,
    Kind,
    Lengths,
    Pair,
    Pairs,
    PixelSize,
    Real,
    Reals,
    Switch,
    TwoNumbers,
    Whole,
    WholeOrName,
)
from gpuseg.optimisation.registry import OPTIMISERS, TOPOLOGIES, Plan
from gpuseg.system.structs import frozen

SEARCHES = (*OPTIMISERS, "exact")
OBJECTS = ("bright", "dark")
COLOURS = ("red", "green", "blue")
STAINS = ("hematoxylin", "dab")
MIXES = ("saturation", *STAINS)  # Each is made of all three colours.
CHANNEL_NAMES = (*COLOURS, *MIXES)
MAX_WINDOW = 31
MAX_CLASSES = 32
MAX_PARTICLES = 1024  # A population is run by one block of threads.
_PARTICLES, _STEPS_PER_PAIR, _MOST_STEPS = 256, 16, 112  # By default.
MAX_IGNORED = 16  # They travel in a launch's parameters.
MAX_FLATTEN = 16_384
MAX_RING = 255
MAX_SCALE = 8
_MOST_NARROWINGS = 3
_CUTTING = (
    *("preset", "threshold", "range", "ignore", "specimen", "verify", "split", "diameter"),
    *("flatten", "sharpen", "denoise", "min_edge", "fill_holes"),
)
MAX_EDGE = 95  # Nearer to the mean, every object of a clean image could be dropped.
_LARGEST_DOUBLED = 6_000_000  # A4 at 250 dpi. A finer scan has pixels enough for its letters.


class Declared(NamedTuple):
    """How an option is checked, and how the command line shows it."""

    kind: Kind
    section: str
    plain: Any  # For an option that presets set: its value where none does.
    flag: dict[str, Any]  # Keywords for `click.option`, and any `alias`.


def _option(section: str, kind: Kind, default: Any = None, plain: Any = None, **flag: Any) -> Any:
    return field(default=default, metadata={"declared": Declared(kind, section, plain, flag)})


@frozen(kw_only=True)
class Options:
    """The settings of a run. Each `_option` is also a flag and a `segment()` keyword."""

    # fmt: off
    preset: str | None = _option("common", Choice(tuple(PRESETS)), metavar="NAME",
        help="document, print, cells, nuclei, particles or tissue.")
    classes: int = _option("common", Whole(2, MAX_CLASSES), 2, metavar="K",
        help="Shades in the mask, from 2 to 32.")
    invert: bool = _option("common", Switch(), False, help="Swap black and white.")

    channel: int | str | None = _option("pixels", WholeOrName(0, 2**16, CHANNEL_NAMES),
        metavar="N|NAME",
        help="Segment only this channel: a number from 0, a name that the file gives, "
        "red, green, blue, saturation, hematoxylin or dab.")
    ignore: tuple[float, ...] | None = _option("pixels", Reals(MAX_IGNORED), metavar="VALUE",
        help="Leave out pixels of this value. May be repeated.")
    alpha: bool = _option("pixels", Switch(), True,
        help="Leave out transparent pixels. Default: on.")
    specimen: bool = _option("pixels", Switch(), False,
        help="Leave out what surrounds the sample, such as air.")
    repair: bool = _option("pixels", Switch(), True,
        help="Allow for fills, extreme pixels, air and empty fields. Default: on.")
    range: Pair | None = _option("pixels", TwoNumbers(), metavar="LO,HI",
        help="The values to spread over 256 levels. Default: measured, or 0 to 255 for 8 bits.")

    scale: int | str = _option("prepare", Whole(1, MAX_SCALE, ("auto",)), plain=1,
        metavar="N|auto",
        help="Enlarge a page N times, up to 8; auto doubles one with thin strokes. Default: auto "
        "for a PDF with document or print, else 1.")
    flatten: int | str = _option("prepare", Whole(0, MAX_FLATTEN, ("auto",)), plain=0,
        is_flag=False, flag_value="auto", metavar="RADIUS|auto",
        help="Even out the background. Objects must be narrower than twice RADIUS. 0 is off.")
    sharpen: float = _option("prepare", Real((0, 4)), plain=0.0, metavar="AMOUNT",
        help="Strengthen thin lines and trim glow: 0 to 4.")
    denoise: bool = _option("prepare", Switch(), plain=False,
        help="If the image is noisy, blur it and do not sharpen.")
    clip: Pair | str = _option("prepare", TwoNumbers(("auto", "off")), plain="off",
        metavar="LO,HI|auto|off",
        help="Stretch the contrast between two percentiles.")
    local_contrast: bool = _option("prepare", Switch(), plain=False,
        help="Outline each strong object by its own contrast.")
    gamma: float = _option("prepare", Real((0.1, 10)), plain=1.0, metavar="G",
        help="Raise levels to this power; below 1 brightens.")
    min_size: Any = _option("prepare", Whole(0, 2**31 - 1, ("auto",)), plain=0,
        metavar="PIXELS|auto", help="Drop smaller objects.")
    min_edge: int = _option("prepare", Whole(0, MAX_EDGE), plain=0, metavar="PERCENT",
        help="Drop objects with blurred outlines: 0 (off) to 95. Lower it if letters go missing.")
    fill_holes: bool = _option("prepare", Switch(), plain=False,
        help="Fill the holes in objects.")

    split: bool = _option("objects", Switch(), plain=False,
        help="Split roundish objects that touch.")
    diameter: Diameter | None = _option("objects", Diameters(), metavar="D|MIN,MAX[UNIT]",
        help="The objects' size, as in 30 or 8,20um. A pair drops all others. Default: measured.")
    exclude_edges: bool = _option("objects", Switch(), plain=False,
        help="Drop objects that touch the image's edge, or what is left out.")
    shapes: bool = _option("objects", Switch(), False,
        help="Also measure solidity, longest diameter, orientation and circularity.")
    ring: int | None = _option("objects", Whole(1, MAX_RING), metavar="N",
        help="Also measure the background within N pixels of each object.")
    volume: bool = _option("objects", Switch(), False,
        help="Take a stack, or a folder of slices, as one 3D image. With --object dark, print "
        "its porosity.")
    pixel_size: PixelSize | None = _option("objects", Lengths(), metavar="X,Y[,Z][UNIT]",
        help="As in 0.2,0.2,1.5um. Default: what the file says.")
    dpi: float | None = _option("objects", Real((0.001, 1e9)), metavar="N",
        help="A page's resolution, in pixels to the inch.")

    window: int = _option("method", Whole(1, MAX_WINDOW), 3, metavar="K",
        help="Judge each pixel with the mean of K x K pixels: odd, 1 (ordinary Otsu) to 31.")
    criterion: str = _option("method", Criteria(CRITERIA), "robust", metavar="NAME",
        help="The score to maximise: robust, trace (the textbook's), mean (for heavy noise), "
        "kapur, cross-entropy or tsallis[:Q].")
    search: str = _option("method", Choice(SEARCHES), "pso", metavar="NAME",
        help=f"exact, or an optimiser: {', '.join(OPTIMISERS)}.")
    seed: int = _option("method", Whole(0, 2**64 - 1), 0, metavar="N",
        help="The optimiser's random seed.")
    particles: int | None = _option("method", Whole(1, MAX_PARTICLES), alias="--population",
        metavar="N",
        help="The optimiser's population, up to 1024. Default: 256.")
    steps: int | None = _option("method", Whole(0, MAX_STEPS), metavar="N",
        help="How many generations it runs. Default: by search and classes.")
    evaluations: int | None = _option("method", Whole(1, MAX_STEPS * MAX_PARTICLES), metavar="N",
        help="In place of --steps: the same budget for any optimiser, before the polish.")
    topology: str = _option("method", Choice(TOPOLOGIES), TOPOLOGIES[0], metavar="NAME",
        help=f"A swarm's neighbourhood: {', '.join(TOPOLOGIES)}.")
    polish: bool = _option("method", Switch(), True, help="End with a local search. Default: on.")
    verify: bool = _option("method", Switch(), False,
        help="Report the gap to the exact search's score. This adds to the search's time.")
    threshold: tuple[Pair, ...] | None = _option("method", Pairs(), metavar="S[,T]",
        help="Skip the search, and cut at grey S and mean T (default: S), in the input's units. "
        "Repeat for more classes.")

    object: str | None = _option("output", Choice(OBJECTS), metavar="|".join(OBJECTS),
        help="Whether objects are bright or dark. Default: bright; document, print, nuclei "
        "and particles find it out.")

    # fmt: on
    measure: bool = False
    pore_sizes: bool = False
    has_objects: bool = False  # A label image gives them,
    has_parents: bool = False  # or what they lie within.
    draws_objects: bool = False  # The output is their labels.
    trace: bool = False  # Keeps the optimiser's progress for `Workspace.details`.
    alpha_colour: float | None = None  # That of all pixels, once alpha is found to be the image.
    glass: tuple[int, ...] | None = None  # A slide's `Glass`, once it is found.
    is_alpha_unused: bool = False  # It has been found to hide the whole picture.
    fills: tuple[float, ...] = ()  # Values that a repair leaves out.
    stain: str | None = None  # One of `STAINS`, if a survey has found that it shows the objects.
    is_noise: bool = False  # A repair has put `threshold` beyond the noise.
    narrowings: int = 0  # How often `range` has been cut.
    repair_notes: Notes = ()
    turns_negatives: bool | None = None  # Unless given: with a preset for pages and no `object`.

    def __post_init__(self) -> None:
        self._apply_preset()
        for name, declared in DECLARED.items():
            if (value := getattr(self, name)) is not None or getattr(Options, name) is not None:
                self._set(name, declared.kind.check(name, value))
        for name in "measure", "pore_sizes":
            self._set(name, Switch().check(name, getattr(self, name)))
        self._set("sharpen", self.sharpen_quarters / 4)
        check_together(self)

    @functools.cached_property
    def prepares(self) -> bool:
        """Tell whether the image is prepared, so that its levels are not the input's."""
        changes = self.flatten, self.sharpen, self.denoise, self.clip != "off", self.gamma != 1
        return bool(self.rules.module) or any(changes) or self.scale != 1

    @functools.cached_property
    def factor(self) -> int:
        """Return how many times the image is enlarged. With `auto`, it may yet be doubled."""
        return 1 if isinstance(self.scale, str) else self.scale

    @functools.cached_property
    def doubled(self) -> "Options":
        return replace(self, scale=2)

    def may_double(self, area: int) -> bool:
        """Tell whether a page of this area is doubled if its strokes are thin."""
        return self.scale == "auto" and area <= _LARGEST_DOUBLED

    @property
    def may_enlarge(self) -> bool:
        """Tell whether nothing is asked for that is measured in the input's own pixels."""
        return not (self.volume or self.finds_objects)

    @property
    def is_entropic(self) -> bool:
        return self.criterion not in VARIANCES

    @property
    def plan(self) -> Plan:
        """Return the optimiser's plan. By default, every optimiser gets the same evaluations."""
        optimiser, steps, budget = OPTIMISERS[self.search], self.steps, self.evaluations
        population = self.particles or min(_PARTICLES, budget or _PARTICLES)
        if budget:
            steps = (budget - population) // optimiser.breeders(population)
        elif steps is None:
            steps = min(_STEPS_PER_PAIR * (self.classes - 1), _MOST_STEPS)
            steps *= optimiser.cells_per_child
        return Plan(optimiser, population, steps, self.seed, self.topology)

    @functools.cached_property
    def ignored(self) -> tuple[float, ...]:
        return (*(self.ignore or ()), *self.fills)

    @functools.cached_property
    def may_repair(self) -> bool:
        return self.repair and self.threshold is None

    @property
    def may_narrow(self) -> bool:
        return self.range is None or 0 < self.narrowings < _MOST_NARROWINGS

    @functools.cached_property
    def seeks_outline(self) -> bool:
        """Tell whether to look for a sample's outline: if asked to, or to find a porosity."""
        return self.specimen or (self.may_repair and self.volume and self.dark and not self.preset)

    @functools.cached_property
    def cleans_up(self) -> bool:
        return bool(self.min_size or self.min_edge or self.fill_holes or self.rules.reads_ink)

    @functools.cached_property
    def counts_objects(self) -> bool:
        return bool(self.split or self.measure or self.draws_objects or self.has_objects)

    @functools.cached_property
    def finds_objects(self) -> bool:
        """Tell whether objects must be labelled once the classes are drawn."""
        cleans_volume = self.volume and (self.fill_holes or self.least_voxels)
        drops = self.exclude_edges or self.sorts_by_size
        return bool(self.counts_objects or drops or cleans_volume or self.pore_sizes)

    @property
    def sorts_by_size(self) -> bool:
        return bool(self.diameter and len(self.diameter.lengths) == 2)

    @property
    def needs_runs(self) -> bool:
        """Tell whether the host is to measure more, from the runs of the finished objects."""
        return bool(self.shapes or self.ring or self.has_parents or self.pore_sizes)

    @functools.cached_property
    def cutting_option(self) -> str | None:
        """Name an option, if any is given, that means nothing without a threshold."""
        given = {name: getattr(self, name) for name in _CUTTING}
        given |= {"classes": self.classes > 2, "clip": self.clip != "off", "gamma": self.gamma != 1}
        return next((name for name, value in given.items() if value), None)

    @functools.cached_property
    def may_take_labels(self) -> bool:
        """Tell whether an input that is a label image is to keep its own objects."""
        may_stay = self.repair and not (self.cutting_option or self.dark or self.trace)
        return may_stay and self.counts_objects

    @property
    def least_voxels(self) -> int:
        return 0 if self.min_size == "auto" else self.min_size

    @property
    def looks_at_objects(self) -> bool:
        """Tell whether a page's classes are needed whole, since objects cross its strips."""
        return self.cleans_up or self.finds_objects

    @property
    def measures_channels(self) -> bool:
        return self.measure and self.channel is not None

    @property
    def for_slices(self) -> "Options":
        """Return the options for each page, which leave holes and sizes to any whole volume."""
        return self._without_objects if self.volume else self

    @functools.cached_property
    def _without_objects(self) -> "Options":
        objects = "volume", "split", "exclude_edges", "measure", "draws_objects", "fill_holes"
        changes: dict[str, Any] = dict.fromkeys((*objects, "pore_sizes", "has_parents"), False)
        changes["ring"] = changes["diameter"] = None
        return replace(self, min_size="auto" if self.min_size == "auto" else 0, **changes)

    @property
    def calibration(self) -> PixelSize | None:
        return PixelSize(1 / self.dpi, 1 / self.dpi, None, "inch") if self.dpi else self.pixel_size

    @property
    def describes_preparation(self) -> bool:
        return bool(self.prepares or self.cleans_up or self.split or self.exclude_edges)

    @functools.cached_property
    def rules(self) -> Rules:
        return (PRESETS[self.preset] if self.preset else NO_PRESET).rules

    @functools.cached_property
    def stained(self) -> "Options":
        return replace(self, stain=STAINS[0])

    @property
    def mix(self) -> str | None:
        """Return which of `MIXES` gives the grey values, if one does."""
        return str(self.channel) if self.channel in MIXES else self.stain

    @property
    def divides(self) -> bool:
        """Tell whether contrasts are shares of the paper's brightness, and not differences."""
        return self.dark and not self.rules.surveys

    @functools.cached_property
    def tissue_range(self) -> Pair | None:
        """Return the range of the tissue's score, if that stands for the grey values."""
        return self.rules.tissue_range if self.channel == "saturation" else None

    def largest_hole(self, area: int) -> int:
        return round(self.rules.hole_share * area)

    @property
    def dark(self) -> bool:
        return self.object == "dark"

    @property
    def background_class(self) -> int:
        return self.classes - 1 if self.dark else 0

    @property
    def hole_class(self) -> int:
        """Return the class that a filled hole joins: the one most like the background."""
        return self.classes - 2 if self.dark else 1

    @property
    def sharpen_quarters(self) -> int:
        return round(4 * self.sharpen)

    @property
    def preparation(self) -> dict[str, Any]:
        """Return the preparation options for a report, with None for what is yet to be measured."""
        given = {name: getattr(self, name) for name in _PLAIN}
        if isinstance(self.clip, tuple):
            given["clip"] = "{:g},{:g}".format(*self.clip)
        measured = "object_size", "flatten_radius", "blur_radius", "min_size_pixels"
        return {"object": self.object or OBJECTS[0], **given, **dict.fromkeys(measured)}

    def _apply_preset(self) -> None:
        if self.preset is not None:
            DECLARED["preset"].kind.check("preset", self.preset)
        chosen = PRESETS[self.preset] if self.preset else NO_PRESET
        preset = chosen.options
        if Switch().check("volume", self.volume):
            preset = preset | (chosen.in_volumes or {})
        if self.turns_negatives is None:
            self._set("turns_negatives", chosen.rules.reads_ink and self.object is None)
        if self.flatten is True:
            self._set("flatten", "auto")
        if self.flatten == 0 and self.local_contrast is None:
            self._set("local_contrast", False)
        for name, value in (_PLAIN | preset).items():
            if getattr(self, name) is None:
                self._set(name, value)

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)


DECLARED: dict[str, Declared] = {
    each.name: each.metadata["declared"] for each in fields(Options) if each.metadata
}
_PLAIN = {name: each.plain for name, each in DECLARED.items() if each.plain is not None}
