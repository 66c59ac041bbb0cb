"""Short digests by which a later run tells whether a mask and its rows are still right."""

import json
import zlib
from dataclasses import astuple, fields
from typing import TYPE_CHECKING, Any

from gpuseg.batch.settings import Settings
from gpuseg.images.tag import OBJECT_WORDS, SOFTWARE

if TYPE_CHECKING:
    from gpuseg.images.reader import ImageFile
    from gpuseg.pipeline.driver import Model

_OF_THE_ROWS = "measure", "verify", "shapes", "ring", "has_parents", "pore_sizes"
_NOT_IN_A_MASK = *_OF_THE_ROWS, "trace"
_FITTED = "threshold", "range", "fills", "glass"


def mask_digest(settings: Settings, models: "dict[Any, Model]") -> str:
    """Digest all that decides a mask, apart from its input. No path, device or time is in it."""
    options = settings.options
    names = [each.name for each in fields(options) if each.name not in _NOT_IN_A_MASK]
    parts = [
        [(name, getattr(options, name)) for name in names],
        [settings.axes, settings.series, settings.level, settings.share, settings.channels],
        [settings.render, settings.bits == 8, settings.compression],
        # The inputs that share thresholds count only through what they come to.
        [
            (
                key if isinstance(key, int) else None,
                [getattr(own.options, name) for name in _FITTED],
                own.parameters and astuple(own.parameters),
            )
            for key, own in {id(own): (key, own) for key, own in sorted(models.items())}.values()
            if own.summary
        ],
    ]
    if settings.keeps_pages:
        parts.append([settings.keep_pictures])
    if settings.roi is not None:
        from gpuseg.batch.file.companion import Companion, as_usage

        if region := Companion.shared_roi(settings):
            with as_usage():
                parts.append([region.checksum()])
    return _digest(parts)


def mask_tag(settings: Settings, image: "ImageFile", paired: list[int]) -> str:
    """Return the software tag of an input's mask, which names its options and the input.

    `paired` has the checksums of its own region and objects. The tag also says how the objects are
    drawn, unless that is left to the defaults.
    """
    parts = ",".join([settings.digest, *map(str, paired)]).encode()
    tag = f"{SOFTWARE} {zlib.crc32(parts, image.fingerprint()):08x}"
    options = settings.options
    if not (options.object or options.preset or options.invert):
        return tag
    is_black = options.dark != options.invert and not options.draws_objects
    return f"{tag} {OBJECT_WORDS['dark' if is_black else 'bright']}"


def row_origin(settings: Settings, tag: str, paired: list[int]) -> str:
    """Digest what decides the records and rows that go with a mask."""
    return _digest([tag, *paired, *(getattr(settings.options, name) for name in _OF_THE_ROWS)])


def _digest(parts: object) -> str:
    text = json.dumps(parts, default=lambda number: number.item())  # NumPy's are like Python's.
    return f"{zlib.crc32(text.encode()):08x}"
