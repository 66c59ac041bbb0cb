"""The problems of `gpuseg optimize`. This module names them without importing NumPy."""

FUNCTIONS = ("sphere", "schwefel", "rosenbrock", "rastrigin", "griewank", "ackley")
MIXED_PROBLEMS = ("kocis-1", "kocis-2", "floudas", "kocis-3", "pressure-vessel")
PRECISIONS = ("float64", "float32")
DEFAULT_DIMENSIONS = 100
MAX_DIMENSIONS = 1000  # A warp holds an individual in registers, 32 genes to a lane.
POLISH_SHARE = 0.25
MIXED_EVALUATIONS = 400_000
