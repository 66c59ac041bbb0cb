"""How many of a page's words Tesseract finds after each binarisation, and after none."""

import contextlib
import hashlib
import io
import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image

from gpuseg.bench import printed
from gpuseg.bench.harness import BenchSettings, Skipped, Table
from gpuseg.bench.samples import Method
from gpuseg.cuda import cache

_NUMBERS = range(24, 36)  # The pages before these were looked at while the presets were made.
_UNTOUCHED = "no binarisation"


class _Tesseract:
    """Tesseract, cached by a digest of the picture and its version, as a page takes a second."""

    def __init__(self) -> None:
        if not shutil.which("tesseract"):
            raise Skipped("reading pages needs Tesseract: apt install tesseract-ocr")
        if "eng" not in self._call("--list-langs").split():
            raise Skipped(
                "reading pages needs English for Tesseract: apt install tesseract-ocr-eng"
            )
        self.version = self._call("--version").partition("\n")[0]
        self._cache: Path = cache.folder() / "tesseract"

    def _call(self, *arguments: str, picture: bytes = b"") -> str:
        one_thread = {**os.environ, "OMP_THREAD_LIMIT": "1"}  # More only slow a page this small.
        command = ["tesseract", *arguments]
        done = subprocess.run(
            command, input=picture, capture_output=True, env=one_thread, check=True
        )
        return done.stdout.decode()

    def words(self, pixels: np.ndarray, dpi: int) -> list[str]:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PPM")
        arguments = "-", "-", "--psm", "6", "--dpi", str(dpi)
        key = repr((self.version, arguments)).encode() + file.getvalue()
        kept = self._cache / hashlib.sha256(key).hexdigest()
        with contextlib.suppress(OSError):
            return kept.read_text("utf-8").split()
        text = self._call(*arguments, picture=file.getvalue())
        with contextlib.suppress(OSError):
            self._cache.mkdir(parents=True, exist_ok=True)
            kept.write_text(text, "utf-8")
        return text.split()


def table(methods: Mapping[str, Method], settings: BenchSettings) -> Table:
    """Tabulate the words read, with exact spelling and punctuation, in each method's ink."""
    tesseract = _Tesseract()
    if missing := printed.missing_fonts():
        raise Skipped(
            f"making pages needs the font {missing[0]}: apt install fonts-dejavu fonts-liberation"
        )
    numbers = _NUMBERS[:1] if settings.quick else _NUMBERS
    found: dict[str, Counter[str]] = {name: Counter() for name in (*methods, _UNTOUCHED)}
    known: Counter[str] = Counter()
    for page in printed.pages(numbers):
        known[page.kind] += len(page.words)
        for name, by_kind in found.items():
            shown = page.pixels
            if name != _UNTOUCHED:
                shown = np.where(methods[name](shown), 0, 255).astype(np.uint8)
            read = Counter(tesseract.words(shown, page.dpi))
            by_kind[page.kind] += (read & Counter(page.words)).total()
    result = Table(
        f"Per cent of {known.total()} words that {tesseract.version} finds "
        f"on {len(numbers) * len(known)} generated pages",
        ["method", *known, "all"],
    )
    for name, by_kind in found.items():
        shares = [*(by_kind[kind] / known[kind] for kind in known), by_kind.total() / known.total()]
        result.rows.append([name, *(f"{100 * share:.1f}" for share in shares)])
    return result
