"""Runs the commands of docs/examples.md, and redraws its pictures: `make figure`."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pypdfium2
from PIL import Image, ImageDraw, ImageFont

HERE = Path(__file__).resolve().parent
HEIGHT, GAP, CAPTION = 260, 10, 26
END = "-- end of a command --"


def examples() -> list[tuple[str, str]]:
    """Each command on the page, and the output that is shown for it."""
    page = (HERE / "examples.md").read_text(encoding="utf-8")
    return re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", page, re.MULTILINE)


def run(commands: list[str], folder: Path) -> list[str]:
    """What each command prints. They share one shell, which starts in a stand-in for a clone."""
    (folder / "docs").symlink_to(HERE)
    script = [
        f'python() {{ {shlex.quote(sys.executable)} "$@"; }}',
        'gpuseg() { python -m gpuseg "$@"; }',
        *(f"{command}\necho '{END}'" for command in commands),
    ]
    done = subprocess.run(
        ["bash", "-ec", "\n".join(script)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": str(HERE.parent)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"an example failed:\n{done.stdout}")
    return done.stdout.split(f"{END}\n")[:-1]


def page_of(path: Path, number: int = 0) -> Image.Image:
    if path.suffix == ".pdf":
        with pypdfium2.PdfDocument(path) as book:
            page = book[number].render(2).to_pil().convert("RGB")
        return page.crop((0, 0, page.width, page.height // 2))
    with Image.open(path) as image:
        image.seek(number)
        pixels = np.asarray(image)
    if pixels.itemsize > 1:
        pixels = (pixels / pixels.max() * 255).astype(np.uint8)
    return Image.fromarray(pixels).convert("RGB")


def side_by_side(panels: dict[str, Image.Image]) -> Image.Image:
    widths = [panel.width * HEIGHT // panel.height for panel in panels.values()]
    size = sum(widths) + GAP * (len(panels) + 1), CAPTION + HEIGHT + GAP
    figure, left = Image.new("RGB", size, "gainsboro"), GAP
    for (caption, panel), width in zip(panels.items(), widths, strict=True):
        ImageDraw.Draw(figure).text((left, 4), caption, "black", ImageFont.load_default(15))
        figure.paste(panel.resize((width, HEIGHT), Image.Resampling.LANCZOS), (left, CAPTION))
        left += width + GAP
    return figure


def draw(results: Path, pictures: Path) -> None:
    def files(*names: str, page: int = 0) -> dict[str, Image.Image]:
        return {name: page_of(results / name, page) for name in names}

    marker = {"plate/well3.tif, channel 1": page_of(results / "plate/well3.tif", 1)}
    rows = {
        "coins": files("coins_noisy.png", "coins_noisy_seg.png", "clean.png"),
        "scan": files("scan.pdf", "small.pdf"),
        "plate": files("plate_seg/well3_overlay.tif") | marker,
        "core": files("core/slice30.tif") | files("core_seg_overlay.tif", "core_seg.tif", page=30),
        "slide": files("slide.tif", "slide_seg.png"),
    }
    figures = {name: side_by_side(panels) for name, panels in rows.items()}
    figures["search"] = page_of(results / "search.png").reduce(2)
    pictures.mkdir(exist_ok=True)
    for name, figure in figures.items():
        figure.save(pictures / f"{name}.jpg", quality=75, subsampling=0, optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        run([command for command, _ in examples()], Path(scratch))
        draw(Path(scratch, "try"), HERE / "pictures")
