"""The background and the local peak of a field of fluorescent cells, on the grid of cell means."""

import numpy as np

from gpuseg.cpu.prepare.background import SOLID_BRIGHT, opening, peak_grid, slide
from gpuseg.cpu.prepare.fine import EMPTY
from gpuseg.method.recipes import FULL, WIDE, Recipe

# As in kernels/prepare/field.cu.
CALM = 6  # Per cent of the contrast. Empty ground is no rougher somewhere within two radii.
SINK = 10  # The background lies this many times the excess roughness under packed tissue.
HAZE_REACH = 2  # In cells; what is wider than that on both sides is haze, and no dim nucleus.
HAZE, MOST_HAZE = 12, 125  # The peak is this many times the haze, up to this per cent of contrast.


def background_grid(means: np.ndarray, recipe: Recipe) -> np.ndarray:
    """The opening, lowered towards a much wider one where it has found no empty ground.

    That is so in tissue, which is rough all over, and on a colony, which unlike the bright middle
    of uneven light rises mostly in one step.
    """
    reach, contrast = recipe.reach, recipe.contrast or FULL
    near, wide = (opening(means, times * reach, dark=False) for times in (1, WIDE))
    level = np.where(means == EMPTY, EMPTY, means - near + FULL)
    rough = opening(_spread(level), 2 * reach, dark=False)
    step = slide(_spread(near), WIDE * reach, lowest=False)
    is_colony = ((near - wide) * 100 > contrast * SOLID_BRIGHT) & (2 * step > near - wide)
    sunk = near - SINK * np.maximum(rough - contrast * CALM // 100, 0)
    return np.where(is_colony, wide, np.maximum(sunk, wide))


def peaks_over_haze(means: np.ndarray, background: np.ndarray, recipe: Recipe) -> np.ndarray:
    """In haze the peak is raised, so that only what is as bright as a nucleus counts there."""
    depths = np.where(means == EMPTY, EMPTY, np.maximum(means - background, 0))
    haze = slide(slide(depths, HAZE_REACH, lowest=True), HAZE_REACH, lowest=False)
    raised = np.minimum(HAZE * haze, min(recipe.contrast * MOST_HAZE // 100, FULL))
    return np.maximum(peak_grid(means, background, recipe, dark=False), raised)


def _spread(grid: np.ndarray) -> np.ndarray:
    """The range of each 3 x 3."""
    spread = slide(grid, 1, lowest=False) - slide(grid, 1, lowest=True)
    return np.where(grid == EMPTY, EMPTY, spread)
