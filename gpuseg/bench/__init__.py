"""`gpuseg bench`: each suite checks its results, then times gpuseg beside the installed peers."""

# Each is a module here with `run(settings) -> Iterator[Table]`.
SUITES = {
    "resident": "the whole call for an image already on the GPU, beside CuPy and cuCIM",
    "search": "every search beside the exact optimum, and that beside scikit-image",
    "folders": "the whole command on folders of files, beside a threaded OpenCV script",
    "scale": "time and host memory as one image grows",
    "quality": "F-measure against ground truth, beside Otsu, Li, Sauvola and ISauvola",
}
