"""How close a result is to the picture that it was made from."""

import numpy as np

from gpuseg.comparison.fidelity import Fidelity, fidelity, rounded_means
from gpuseg.errors import InputError
from gpuseg.method.options import MAX_CLASSES


def against_source(result: np.ndarray, levels: np.ndarray) -> Fidelity:
    """Take each shade or colour of the result for a class, and give it its mean in the source."""
    classes = np.zeros(levels.size, np.intp)
    for samples in np.atleast_3d(result).reshape(levels.size, -1).T:
        shades = np.unique(samples)
        classes = classes * len(shades) + shades.searchsorted(samples)
        is_used = np.bincount(classes) > 0
        if np.count_nonzero(is_used) > MAX_CLASSES:
            raise InputError(f"it is no result, since it has over {MAX_CLASSES} shades")
        classes = (is_used.cumsum() - 1)[classes]
    means = rounded_means(np.bincount(classes, levels.ravel()), np.bincount(classes))
    return fidelity(levels, means[classes].reshape(levels.shape))
