"""The few problems that the GPU tests of `optimize` keep to, since each is a compilation."""

from gpuseg.optimisation import FUNCTIONS, MIXED_PROBLEMS
from gpuseg.optimisation.registry import OPTIMISERS
from tests.data import ROOT

EXAMPLES = ROOT / "docs" / "examples"
VARIANTS = [
    (name, topology) for name, each in OPTIMISERS.items() for topology in each.topologies or [None]
]

# A maximum does not depend on the order of its terms, so these have the same bits everywhere.
IN_THREAD = {"problem": "schwefel", "dim": 5, "shift": [31, -42, 5, 70, -18]}
IN_WARP = {"problem": "schwefel", "dim": 37, "shift": range(-18, 19), "precision": "float32"}
FORMULAS = [
    *({"problem": name, "dim": 70} for name in FUNCTIONS),
    {"problem": "rosenbrock", "dim": 3},
    {"problem": "rastrigin", "dim": 1000, "precision": "float32"},
]
CALLS = [
    *(call | {"search": name} for call in (IN_THREAD, IN_WARP) for name in OPTIMISERS),
    *FORMULAS,
    *({"problem": name} for name in MIXED_PROBLEMS),
    {"problem": EXAMPLES / "spring.cu"},
]
