"""Pictures whose objects are known, and scikit-image's view of them."""

import numpy as np
from scipy import ndimage
from skimage import measure


def blobs(shape, seed=0, share=0.3, blur=1.5):
    """A mask of 0 and 255."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), blur)
    return np.uint8(255) * (field > np.quantile(field, 1 - share))


def balls(shape, centres, radius, sides=1):
    places = np.moveaxis(np.indices(shape), 0, -1)
    nearest = np.min([np.linalg.norm((places - at) * sides, axis=-1) for at in centres], axis=0)
    return np.uint8(255) * (nearest < radius)


def lit(mask, seed=0, dtype=np.uint16):
    """Values under 50 in the background and from 150 in objects, to be cut with PLAIN_CUT."""
    return (150 * (mask > 0) + 50 * np.random.default_rng(seed).random(mask.shape)).astype(dtype)


PLAIN_CUT = {"window": 1, "threshold": 100, "range": (0, 256)}
PLAIN_FLAGS = "--window", 1, "--threshold", 100, "--range", "0,256"


def core(depth=12, side=200, seed=0, noise=8, bright=True, flat=0):
    """A blurred, noisy rod of grains in air, and its share of pores. `flat` cuts off a side."""
    random = np.random.default_rng(seed)
    y, x = np.indices((side, side)) - np.array([0.48, 0.53])[:, None, None] * side
    inside = (np.hypot(y, x) < 0.4 * side) & (x < (0.4 - flat) * side)
    is_pore = blobs((depth, side, side), seed, 0.17, 3) > 0
    picture = ndimage.gaussian_filter(40.0 + 140 * (inside & ~is_pore), (0, 0.7, 0.7))
    picture = (picture + random.normal(0, noise, picture.shape)).clip(1, 254).round()
    return (picture if bright else 255 - picture).astype(np.uint8), is_pore[:, inside].mean()


def properties(labels, image, spacing=None):
    """The columns of `--measure`."""
    axes, columns = "zyx"[-labels.ndim :], {}
    for region in measure.regionprops(labels, image.astype(np.float64), spacing=spacing):
        lowest, end = np.reshape(region.bbox, (2, -1))
        variances = np.clip(region.inertia_tensor_eigvals, 0, None)
        row = {
            "object": region.label,
            "area": region.area,
            **{f"centroid_{axis}": at for axis, at in zip(axes, region.centroid, strict=True)},
            **{f"bbox_min_{axis}": at for axis, at in zip(axes, lowest, strict=True)},
            **{f"bbox_max_{axis}": at for axis, at in zip(axes, end, strict=True)},
            "equivalent_diameter": region.equivalent_diameter_area,
            "axis_major_length": region.axis_major_length,
            "touches_edge": (lowest == 0).any() or (end == labels.shape).any(),
            "intensity_sum": region.image_intensity[region.image].sum(),
        }
        # For a flat object in a volume, scikit-image takes the root of a rounding error.
        is_flat = labels.ndim == 3 and variances[1:].sum() - variances[0] < 1e-9
        row["axis_minor_length"] = 0 if is_flat else region.axis_minor_length
        for name in "mean", "min", "max", "std":
            row[f"intensity_{name}"] = region[f"intensity_{name}"]
        if labels.ndim == 2:
            row["eccentricity"] = region.eccentricity
            if spacing is None:
                row["perimeter"] = region.perimeter_crofton
        for name, value in row.items():
            columns.setdefault(name, []).append(value)
    return columns


def assert_columns(found, expected):
    for name, values in expected.items():
        if name == "volume_unit":
            assert list(found[name]) == list(values)
            continue
        own = np.asarray(found[name], float)
        np.testing.assert_allclose(own, np.asarray(values, float), 1e-9, 1e-5, err_msg=name)
