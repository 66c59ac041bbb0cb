"""Real pictures for the benchmarks of the searches, where there are any."""

from pathlib import Path

import numpy as np
from PIL import Image

from gpuseg.bench import scenes
from gpuseg.bench.harness import BenchSettings, check, optional

_SAMPLES = Path(__file__).resolve().parents[2] / "sample_images"  # Only a checkout has them.
_DARKENING = 8
_FEWEST_LEVELS = 8
_STANDARD = "camera astronaut moon immunohistochemistry brick grass gravel coffee"


def _grey(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        if not image.mode.startswith("I"):
            return np.asarray(image.convert("L"))
        deep = np.asarray(image, np.int64)  # Pillow would clip these at 255.
    return (deep * 255 // deep.max()).astype(np.uint8)


def camera() -> tuple[str, np.ndarray]:
    """Return a description and a picture of 512 x 512: the camera photograph, or else a scan."""
    if (_SAMPLES / "camera.png").is_file():
        return "the camera photograph", _grey(_SAMPLES / "camera.png")
    if data := optional("skimage.data"):
        return "the camera photograph", data.camera()
    return "a generated scan", scenes.scan(512)


def standard(quick: bool) -> tuple[str, list[np.ndarray]]:
    """Return a description and eight pictures of about 512 x 512, or two small ones."""
    if data := optional("skimage.data"):
        pictures = (Image.fromarray(getattr(data, name)()) for name in _STANDARD.split())
        kind, images = "photographs", [np.asarray(each.convert("L")) for each in pictures]
    else:
        kind, images = "generated scans", [scenes.scan(512, seed) for seed in range(8)]
    images = [image[::8, ::8] for image in images[:2]] if quick else images
    return f"{len(images)} {kind}", images


def collection(settings: BenchSettings, every: int = 1) -> tuple[str, list[np.ndarray]]:
    """Return a description, and one in `every` of the pictures plus dark copies of every fourth."""
    paths = sorted(_SAMPLES.rglob("*.png"), key=lambda path: path.name)
    if settings.data is not None:
        public = sorted(settings.data.glob("**/images/*"))
        check(public, f"there are no SET/images/ folders in {settings.data}")
        paths += public
    if settings.quick:
        paths = paths[:2]
    elif len(paths) > every:
        paths = paths[::every]
    kind, images = "real images", [*map(_grey, paths)]
    if not images:
        kind = "generated scans"
        images = [scenes.scan(256, seed) for seed in range(2 if settings.quick else 8)]
    if settings.quick:
        images = [image[::8, ::8] for image in images]
    dark = [image // _DARKENING for image in images[::4]]
    images = [
        image
        for image in images + dark
        if np.count_nonzero(np.bincount(image.ravel())) >= _FEWEST_LEVELS
    ]
    return f"{len(images)} {kind}, dark copies among them", images
