"""How many of real receipts' words Tesseract finds after each binarisation, and after none."""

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

from gpuseg.bench.harness import BenchSettings, Skipped, Table
from gpuseg.bench.samples import Method
from gpuseg.cuda import cache

_BLIND_STEP = 3  # Every third receipt had no part in making the rules.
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

    def words(self, pixels: np.ndarray) -> list[str]:
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PPM")
        arguments = "-", "-", "--psm", "6"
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
    """Tabulate the words read in each method's ink, with their punctuation but in either case."""
    tesseract = _Tesseract()
    paths = sorted(settings.data.glob("receipts/images/*")) if settings.data else []
    if not paths:
        raise Skipped("reading needs receipts/images/ and receipts/words/ in --data")
    paths = paths[:1] if settings.quick else paths
    found: dict[str, Counter[str]] = {name: Counter() for name in (*methods, _UNTOUCHED)}
    known: Counter[str] = Counter()
    for number, path in enumerate(paths, 1):
        text = (path.parent.with_name("words") / f"{path.stem}.txt").read_text("utf-8")
        words, part = Counter(text.upper().split()), "tuning" if number % _BLIND_STEP else "blind"
        known[part] += words.total()
        with Image.open(path) as image:
            grey = np.asarray(image.convert("L"))
        for name, by_part in found.items():
            shown = grey if name == _UNTOUCHED else np.where(methods[name](grey), 0, 255)
            read = Counter(map(str.upper, tesseract.words(shown.astype(np.uint8))))
            by_part[part] += (read & words).total()
    result = Table(
        f"Per cent of {known.total()} words that {tesseract.version} finds "
        f"on {len(paths)} receipts",
        ["method", *known, "all"],
    )
    for name, by_part in found.items():
        shares = [*(by_part[part] / known[part] for part in known), by_part.total() / known.total()]
        result.rows.append([name, *(f"{100 * share:.1f}" for share in shares)])
    return result
