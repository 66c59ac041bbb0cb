"""`gpuseg.compare()`."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from gpuseg import comparison
from gpuseg.api.arrays import find_planes
from gpuseg.comparison.experiment import Search
from gpuseg.comparison.own import OwnSearch
from gpuseg.comparison.pictures import plane_of
from gpuseg.comparison.study import Source, Study
from gpuseg.errors import InputError, UsageError
from gpuseg.images.reader import open_image
from gpuseg.method.options import DECLARED, SEARCHES, Options
from gpuseg.method.planes import Plane
from gpuseg.method.values import Whole

_MOST_RUNS = 100_000


def compare(
    images: Any,
    *,
    classes: int | Iterable[int] = comparison.CLASSES,
    search: Any = None,
    criterion: str = comparison.CRITERION,
    window: int = comparison.WINDOW,
    runs: int = comparison.RUNS,
    evaluations: int = comparison.EVALUATIONS,
    particles: int = comparison.PARTICLES,
    seed: int = 0,
    device: str = "auto",
    history: bool = True,
    progress: Callable[[float], Any] | None = None,
) -> list[dict[str, Any]]:
    """Run each search on each image for each number of classes, and return a record of each run.

    `images` is an array or a path, a list of them, or a dict of them by name. `search` is one
    or a list of: a search's name, a function `search(objective, bounds, evaluations, seed)`, or a
    Python file that defines one. By default it is every optimiser that repeats its results.
    `progress` is called with the share of the work that is done.

    Raises `UsageError` for wrong options. An image or a run that fails is logged, and has a record
    with a `message` and no results. docs/papers.md describes the records.

    >>> image = np.arange(64, dtype=np.uint8).reshape(8, 8)
    >>> (run,) = compare(image, classes=2, search="pso", runs=1, device="cpu")
    >>> run["thresholds"], run["gap"]
    ([31], 0.0)
    """
    shared = {"criterion": criterion, "window": window, "particles": particles, "seed": seed}
    study = planned(classes, search, runs, history, evaluations=evaluations, **shared)
    study.run(sources_of(images), device, progress or (lambda share: None))
    return study.records


def planned(classes: Any, search: Any, runs: int, history: bool, **shared: Any) -> Study:
    """Check the settings, and load the user's optimisers."""
    for name in "evaluations", "particles":  # `Options` would take None for them.
        DECLARED[name].kind.check(name, shared[name])
    options = Options(search="exact", **shared)
    runs = int(Whole(1, _MOST_RUNS).check("runs", runs))
    DECLARED["seed"].kind.check("the last run's seed", options.seed + runs - 1)
    counts: list[Any] = [
        DECLARED["classes"].kind.check("classes", each) for each in _listed(classes)
    ]
    searches: dict[str, Search] = {}
    for each in map(_search_of, _listed(comparison.SEARCHES if search is None else search)):
        name = each if isinstance(each, str) else each.name
        if name in searches or (isinstance(each, OwnSearch) and name in SEARCHES):
            raise UsageError(f"two searches have the name {name}")
        searches[name] = each
    if not (counts and searches):
        raise UsageError("there must be at least one number of classes, and one search")
    return Study(options, [*dict.fromkeys(counts)], searches, runs, history)


def sources_of(images: Any) -> list[Source]:
    """Name each image: by its key, its path, or else its place in the list."""
    if not isinstance(images, Mapping):
        listed = images if isinstance(images, list | tuple) else [images]
        images = {
            os.fspath(each) if _is_path(each) else f"image {at}": each
            for at, each in enumerate(listed)
        }
    if not images:
        raise UsageError("there are no images to compare the searches on")
    return [(str(name), functools.partial(_plane, each)) for name, each in images.items()]


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def _listed(value: Any) -> list[Any]:
    return [*value] if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _search_of(given: Any) -> Search:
    if callable(given) or (_is_path(given) and os.fspath(given).lower().endswith(".py")):
        return OwnSearch.of(given)
    if given not in SEARCHES:
        raise UsageError(f"search must be {', '.join(SEARCHES)} or a .py file, not {given!r}")
    return given


def _plane(image: Any) -> Plane:
    if _is_path(image):
        with open_image(image) as opened:
            if (pages := len(opened.pages)) != 1:
                raise InputError(f"it has {pages} pages or channels, and compare takes only one")
            return plane_of(opened.read(0))
    shape: Any = getattr(image, "shape", ())
    axis = -1 if len(shape) == 3 and shape[-1] in (3, 4) else None
    planes, _, _ = find_planes(image, None, axis, None, Options())
    if len(planes) != 1 or not isinstance(planes[0].pixels, np.ndarray):
        raise InputError("compare takes single pictures on the host, and several in a list")
    return planes[0]
