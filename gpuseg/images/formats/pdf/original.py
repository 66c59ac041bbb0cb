"""Replaces the scans within a PDF, and leaves all else in it as it is."""

import hashlib
from collections.abc import Sequence
from typing import IO, Any

import numpy as np
import pikepdf
from pikepdf import Matrix

from gpuseg.images.encoder import Kept, Mask
from gpuseg.images.exif import upright
from gpuseg.images.formats.pdf.documents import save
from gpuseg.images.formats.pdf.layout import Placed
from gpuseg.images.formats.pdf.scans import DIGITAL, Scan
from gpuseg.images.formats.pdf.sheets import Coded, coded_mask
from gpuseg.images.source import Source

_CARRIED_OVER = "/OC", "/StructParent", "/Metadata"
_UNDOING = {6: 8, 8: 6}  # Each other orientation undoes itself.
_BYTES_PER_OBJECT = 200


def is_signed(pdf: Any) -> bool:
    fields = pdf.acroform.fields
    has_signature = any(each.field_type == "/Sig" and each.value is not None for each in fields)
    return has_signature or "/DocMDP" in (pdf.Root.get("/Perms") or {})


class Original:
    """An open document, whose scans are replaced when it is saved."""

    def __init__(self, pdf: Any, scans: Sequence[Scan | None], source: Source) -> None:
        self._pdf, self._source = pdf, source
        self._scans = {index: scan for index, scan in enumerate(scans) if scan}
        self._masks: dict[int, int] = {}  # For a page, its mask's object on the shelf.

    def coded(self, index: int, mask: Mask) -> Coded:
        """Encode a page's mask, turned as its scan is stored. Raise `Kept` if it is of no use."""
        scan, rows, width = self._scans[index], mask.rows[:], mask.width
        if scan.has_text_on_it and rows[:, :-1].min(initial=255) == 255:
            raise Kept(DIGITAL)  # The image is only a background.
        if scan.is_one_image and (turn := scan.orientation) != 1:
            stored = upright(np.unpackbits(rows, axis=1, count=width), _UNDOING.get(turn, turn))
            rows, width = np.packbits(np.ascontiguousarray(stored), axis=1), stored.shape[1]
        coded = coded_mask(rows, width)
        added = _BYTES_PER_OBJECT * (1 if scan.is_one_image else 1 + len(scan.parts))
        if len(coded.data) + added >= scan.stored_bytes:
            raise Kept("it would not shrink")
        return coded

    def note(self, index: int, number: int) -> None:
        self._masks[index] = number

    def save(self, file: IO[bytes], shelf: IO[bytes], software: bytes) -> None:
        """Write the document, with the masks that lie in the PDF `shelf` in their scans' places."""
        done: dict[Any, Any] = {}
        with pikepdf.open(shelf, access_mode=pikepdf.AccessMode.stream) as masks:
            for index, number in self._masks.items():
                scan = self._scans[index]
                first = scan.parts[0]
                if (mask := done.get(first.image.objgen)) is None:
                    mask = self._pdf.copy_foreign(masks.get_object(number, 0))
                    _replace(scan, done.setdefault(first.image.objgen, mask))
                if scan.is_one_image:
                    first.holder[first.name] = mask
            if "/ID" not in self._pdf.trailer:
                start = b"%d%b" % (self._source.size, self._source.head)
                self._pdf.trailer.ID = [hashlib.sha256(start).digest()[:16]] * 2
            save(self._pdf, file, software)
        self._source.check_unchanged()


def _replace(scan: Scan, mask: Any) -> None:
    """Turn the scan's images into forms that draw the mask, so that no old pixels are left."""
    first, (left, top, right, bottom) = scan.parts[0], scan.shown
    if scan.is_one_image:
        mask.stream_dict.update({k: first.image[k] for k in _CARRIED_OVER if k in first.image})
        _make_form(first, mask, Matrix())
        return
    place = Matrix(right - left, 0, 0, top - bottom, left, bottom)
    is_first_enough = first.clip.holds(scan.shown) and not first.is_shaped
    for part in scan.parts:
        draws = part is first or not is_first_enough  # Then each shows what its own clip allows.
        _make_form(part, mask if draws else None, place @ part.matrix.inverse())


def _make_form(part: Placed, mask: Any, matrix: Any) -> None:
    stream = part.image
    stream.write(b"" if mask is None else b"/Mask Do")
    for key in stream.keys() - {"/Length", *_CARRIED_OVER}:
        del stream[key]
    stream.Subtype, stream.BBox, stream.Matrix = pikepdf.Name.Form, [0, 0, 1, 1], matrix.as_array()
    stream.Resources = {} if mask is None else {"/XObject": {"/Mask": mask}}
