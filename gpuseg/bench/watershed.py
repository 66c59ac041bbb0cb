"""The peer for objects: scikit-image's watershed recipe, and a script that runs it on a folder.

python -m gpuseg.bench.watershed SOURCE TARGET PROCESSES
"""

import csv
import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from scipy import ndimage
from skimage import feature, filters, measure, segmentation

# What gpuseg's table has too.
PROPERTIES = (
    *("label", "area", "centroid", "bbox", "equivalent_diameter_area", "perimeter_crofton"),
    *("axis_major_length", "axis_minor_length", "eccentricity"),
    *("intensity_mean", "intensity_min", "intensity_max", "intensity_std"),
)
_LEAST_AREA = 30
# The distances' blur and the least gap between peaks: the best tried, for images and for stacks.
_BLUR_AND_GAP = {2: (3, 7), 3: (1, 5)}


def watershed(image: np.ndarray, sides: tuple[float, ...] = (1, 1)) -> np.ndarray:
    """Blur, threshold, fill holes, and flood the distances from their peaks."""
    step = 1 / np.array(sides)
    blur, gap = _BLUR_AND_GAP[image.ndim]
    smooth = filters.gaussian(image, step)
    mask = ndimage.binary_fill_holes(smooth > filters.threshold_li(smooth))
    distances = filters.gaussian(ndimage.distance_transform_edt(mask, sides), blur * step)
    window = np.ones(2 * np.rint(gap * step).astype(int) + 1, bool)
    peaks = feature.peak_local_max(distances, footprint=window, exclude_border=False)
    markers = np.zeros(mask.shape, bool)
    markers[tuple(peaks.T)] = True
    labels = segmentation.watershed(-distances, measure.label(markers), mask=mask)
    return np.where((np.bincount(labels.ravel()) >= _LEAST_AREA)[labels], labels, 0)


def _rows(path: Path, target: Path) -> list[tuple[Any, ...]]:
    image = tifffile.imread(path)
    labels = watershed(image)
    Image.fromarray(labels > 0).save(target / f"{path.stem}.png", compress_level=1)
    columns = measure.regionprops_table(labels, image, PROPERTIES)
    return list(zip(repeat(path.name), *(each.tolist() for each in columns.values())))


def main(source: Path, target: Path, processes: int) -> None:
    target.mkdir()
    with (
        open(target / "table.csv", "w", newline="") as file,
        ProcessPoolExecutor(processes) as pool,
    ):
        for rows in pool.map(_rows, sorted(source.iterdir()), repeat(target)):
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
