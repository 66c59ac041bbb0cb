"""Launches each kernel on small, awkward inputs, for `make sanitize` to watch."""

import io

import numpy as np
from PIL import Image

import gpuseg
from gpuseg.method.planes import Drawing, Plane
from gpuseg.optimisation.registry import OPTIMISERS
from tests import compressed, pictures
from tests.cuda import test_wide_planes
from tests.cuda.fuzz_decoders import fuzz
from tests.images.pictures import by_pillow
from tests.objects import scenes
from tests.stages import assert_same, run, run_batch


def check(batch, **options):
    found, expected = (run_batch(device, batch, **options) for device in ("cuda", "cpu"))
    for one, other in zip(found, expected, strict=True):
        assert_same(one, other)


def filtered(picture):
    stream = io.BytesIO()
    Image.fromarray(picture).save(stream, "png")
    return compressed.plane_of(stream.getvalue())


def decoders():
    scene = compressed.scene((200, 333, 3))
    jpegs = [by_pillow(scene, "jpeg", quality=97, restart_marker_rows=rows) for rows in (0, 1)]
    assert all(compressed.compare([*jpegs, compressed.jpeg_of_zeros(mcus_down=44)]))
    layouts = {"rowsperstrip": 200}, {"tile": (64, 48), "byteorder": ">"}
    tiffs = [compressed.lzw_tiff(scene.astype("u2"), predictor=True, **each) for each in layouts]
    assert all(compressed.compare(tiffs))
    for seed in range(4):
        fuzz(compressed.random_jpeg, seed)
        fuzz(compressed.random_tiff, seed)


def objects():
    asked = {"split": True, "measure": True, "exclude_edges": True, "fill_holes": True, "steps": 1}
    asked["pixel_size"] = "1,1,1"
    for shape in (45, 70), (5, 19, 37):
        image = scenes.lit(scenes.blobs(shape))
        found, expected = (
            gpuseg.segment(image, device=device, volume=len(shape) == 3, **asked)
            for device in ("cuda", "cpu")
        )
        np.testing.assert_array_equal(found.objects, expected.objects)
        np.testing.assert_equal(found.measurements, expected.measurements)


def research():
    grey = pictures.blobs((19, 37))
    check([grey], criterion="kapur", verify=True, steps=1)
    check([grey // 16], criterion="tsallis", classes=4, verify=True, steps=1)
    check([grey], classes=32, particles=40, steps=1)
    check([grey.astype(np.float32) / 7], threshold=(9.1, 11.3))
    for asked in {"search": "de"}, {"search": "pso", "window": 3, "criterion": "cross-entropy"}:
        found, expected = (
            gpuseg.compare([grey // 8] * 2, classes=3, runs=2, evaluations=90, device=on, **asked)
            for on in ("cuda", "cpu")
        )
        assert [run | {"ms": 0} for run in found] == [run | {"ms": 0} for run in expected]


def wide_planes():
    """The kernels' inner paths check no bounds, and narrow planes never reach them."""
    for radius in test_wide_planes.PAGE_RADII:
        test_wide_planes.test_pages(radius)
    for radius in test_wide_planes.CELL_RADII:
        test_wide_planes.test_cells(radius)


def main():
    decoders()
    objects()
    research()
    wide_planes()
    greys = [pictures.blobs(shape) for shape in [(1, 1), (19, 37), (12, 48)]]
    planes = [*greys, *(Plane(grey, roi=grey != 60) for grey in greys[1:]), pictures.noise((9, 32))]
    check(planes, steps=2)
    for cuts in [(90.5, 90.5)], [(70, 75), (70.1, 300)]:
        check([grey.astype("u2") for grey in greys], threshold=cuts, classes=len(cuts) + 1)
    check(planes, window=31, search="exact", drawing=Drawing((0, 1), 0, packed=True))
    check([grey.astype(np.float32) for grey in greys], steps=1)
    check([pictures.noise((7, 9, 3))], threshold=(99, 99))
    check([filtered(pictures.blobs((70, 133))), filtered(pictures.noise((40, 21, 3)))], steps=1)
    check([pictures.blobs((140, 135)), planes[3]], preset="document", steps=1)
    page = np.where(np.arange(150)[:, None] % 9 < 3, 40, 220) - pictures.noise((150, 121)) // 16
    page[20:90, 25:95] = 10  # A solid.
    page = page.astype(np.uint8)
    check(
        [page, 255 - page, page // 128 * 255, Plane(page, roi=page != 212)],
        preset="document",
        steps=1,
    )
    mixed = np.where(np.arange(150)[:, None] % 11 < 2, 250, 110 + page // 16).astype(np.uint8)
    mixed[137:139] = 5  # A dark line among the light ones.
    spotless = np.where(np.arange(150)[:, None] % 40 < 7, 40, 220 + page % 2).astype(np.uint8)
    check([spotless, mixed, Plane(mixed, roi=page != 212)], preset="document", steps=1)
    check([page[:50], Plane(page, roi=page != 212)], preset="document", scale=2, steps=1)
    check([pictures.blobs((60, 135))], preset="cells", flatten=100, steps=1)
    check([pictures.blobs((60, 135))], preset="particles", flatten=32, split=False, steps=1)
    check([pictures.noise((7, 9, 3)), pictures.noise((40, 70, 3))], channel="hematoxylin", steps=1)
    check([pictures.noise((7, 9, 3)).astype(np.uint16) * 257], channel="dab", steps=1)
    padded = np.pad(pictures.blobs((50, 45)) // 2 + 100, ((0, 21), (0, 0)))
    check([filtered(padded)], ignore=(1, 130), steps=1)
    hot = pictures.blobs((40, 70)).astype(np.float32)
    hot[:, 9] = 1e30
    check([hot], preset="cells", fill_holes=True, steps=1)
    assert_same(*(run(device, greys[1], budget=400, steps=1) for device in ("cuda", "cpu")))
    check(
        [planes[1] // 16, Plane(greys[2] // 16, roi=greys[2] != 60)],
        classes=4,
        verify=True,
        steps=2,
    )
    for search in OPTIMISERS:
        # pso-async reads its neighbours' bests without a barrier, by design.
        if search != "pso-async":
            check([greys[1]], search=search, particles=40, steps=2)
    for problem, options in [
        ("rastrigin", {"dim": 100, "population": 200, "evaluations": 1000, "polish": True}),
        ("rastrigin", {"dim": 40, "population": 300, "evaluations": 4500, "topology": "ring"}),
        ("pressure-vessel", {"evaluations": 8000}),
    ]:
        assert np.isfinite(gpuseg.optimize(problem, device="cuda", **options).best)
    print("every kernel ran")


if __name__ == "__main__":
    main()
