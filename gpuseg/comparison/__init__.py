"""`gpuseg compare`: many runs of several searches, each beside the exact optimum."""

from gpuseg.optimisation.registry import OPTIMISERS

SEARCHES = tuple(name for name, optimiser in OPTIMISERS.items() if optimiser.synchronous)
RUNS, EVALUATIONS, PARTICLES = 30, 3000, 30  # As most papers have them.
CLASSES = (3, 4, 5, 6)
CRITERION, WINDOW = "mean", 1
