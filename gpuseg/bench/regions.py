"""The peers for the last step: scripts of scikit-image and PoreSpy, on a pool of processes.

python -m gpuseg.bench.regions JOB SOURCE TARGET PROCESSES

SOURCE has the folders that `gpuseg.bench.answers` writes. Each job fills `TARGET/table.csv`.
"""

import csv
import json
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage
from skimage import filters, measure, segmentation

from gpuseg.bench.watershed import PROPERTIES, watershed

RING = 5
_Rows = list[tuple[Any, ...]]


def _rows(columns: dict[str, np.ndarray]) -> _Rows:
    return list(zip(*(each.tolist() for each in columns.values()), strict=True))


def rings(path: Path, target: Path) -> _Rows:
    pixels = np.dstack([tifffile.imread(str(path).replace("_w1", word)) for word in ("_w1", "_w2")])
    labels = watershed(pixels[..., 0])
    columns = measure.regionprops_table(labels, pixels, PROPERTIES)
    around = (segmentation.expand_labels(labels, RING) * (labels == 0)).ravel()
    for number, weights in enumerate([None, pixels[..., 0].ravel(), pixels[..., 1].ravel()]):
        sums = np.bincount(around, weights, labels.max() + 1)[columns["label"]]
        columns[f"ring_{number}"] = sums / (columns["ring_0"] if number else 1)
    return _rows(columns)


def shapes(path: Path, target: Path) -> _Rows:
    labels = tifffile.imread(path.parents[1] / "labels" / path.name)
    names = *PROPERTIES, "solidity", "feret_diameter_max", "orientation"
    return _rows(measure.regionprops_table(labels, tifffile.imread(path), names))


def parents(path: Path, target: Path) -> _Rows:
    pixels, nuclei = tifffile.imread(path), tifffile.imread(path.parents[1] / "labels" / path.name)
    labels = measure.label(pixels > filters.threshold_otsu(pixels))
    columns = measure.regionprops_table(labels, pixels, PROPERTIES)
    boxes = enumerate(ndimage.find_objects(labels), 1)
    votes = (np.bincount(nuclei[box][labels[box] == number], minlength=2) for number, box in boxes)
    columns["parent"] = np.array([(own[1:].argmax() + 1) * own[1:].any() for own in votes])
    return _rows(columns)


def outlines(path: Path, target: Path) -> _Rows:
    colourful = np.ptp(tifffile.imread(path), axis=2)
    mask = ndimage.binary_fill_holes(colourful > filters.threshold_otsu(colourful))
    found = [own[:, ::-1].tolist() for own in measure.find_contours(np.pad(mask, 1), 0.5)]
    shapes = ({"type": "Polygon", "coordinates": [ring]} for ring in found)
    features = [{"type": "Feature", "geometry": own, "properties": {}} for own in shapes]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    (target / f"{path.stem}.geojson").write_text(text)
    return []


def pores(path: Path, target: Path) -> _Rows:
    import porespy

    volume = tifffile.imread(path)
    is_pore = volume <= filters.threshold_otsu(volume)
    radii, counts = np.unique(porespy.filters.local_thickness(is_pore)[is_pore], return_counts=True)
    return _rows({"diameter": 2 * radii, "share": counts / counts.sum()})


def main(job: str, source: Path, target: Path, processes: int) -> None:
    target.mkdir()
    paths = sorted(path for path in source.iterdir() if "_w2" not in path.name)
    work = {own.__name__: own for own in (rings, shapes, parents, outlines, pores)}[job]
    with (
        open(target / "table.csv", "w", newline="") as file,
        ProcessPoolExecutor(min(processes, len(paths))) as pool,
    ):
        for rows in pool.map(work, paths, repeat(target)):
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4]))
