"""Encodes CCITT Group 4, for TIFF and PDF masks."""

import numpy as np

from gpuseg.system.compiled import loops


def encode_group4(rows: np.ndarray, width: int) -> bytes:
    """Encode packed rows, in which 1 is white, as one strip in which 0 is, as in a fax."""
    coded = np.empty(10 * rows.size + 8 * len(rows) + 16, np.uint8)  # Enough for any rows.
    return coded[: loops.encode_group4(np.ascontiguousarray(rows), width, coded)].tobytes()
