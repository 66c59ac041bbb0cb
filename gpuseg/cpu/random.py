"""Counter-based random numbers: a draw depends on its key alone, not on what was drawn before."""

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mix(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def uniform_pairs(seed: int, generation: int, individuals: int, genes: int) -> np.ndarray:
    """Two numbers in [0, 1) for each gene of each individual: shape (2, individuals, genes)."""
    key = _mix(_mix(np.array([seed], np.uint64) + _GOLDEN) + np.uint64(generation))
    individual = np.arange(individuals, dtype=np.uint64)[:, None]
    counter = (individual << 32) + np.arange(genes, dtype=np.uint64)
    bits = _mix(key + counter * _GOLDEN)
    return np.stack([bits >> 32, bits & np.uint64(0xFFFFFFFF)]) * 2.0**-32
