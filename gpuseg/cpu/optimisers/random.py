"""Counter-based random numbers: a draw depends on its key alone, not on what was drawn before."""

import functools

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MOST_CACHED_GENES = 4096


def _mix(bits: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


class Random:
    """The draws of one generation. Slots below the dimension belong to an individual's genes."""

    def __init__(self, seed: int, run: int, generation: int) -> None:
        self._key = _generation_key(seed, (run << 32) + generation)

    def bits(self, individuals: np.ndarray, slots: np.ndarray | int) -> np.ndarray:
        """64 bits for each individual and slot, which are broadcast together."""
        return _bits(self._key, individuals, slots)

    def gene_bits(self, individuals: int, genes: int) -> np.ndarray:
        return self.bits(np.arange(individuals)[:, None], np.arange(genes))

    def pairs(self, individuals: int, genes: int, dtype: np.dtype) -> np.ndarray:
        """Two numbers in [0, 1) for each gene: shape (2, individuals, genes), and read-only."""
        small = individuals * genes <= _MOST_CACHED_GENES
        return (_cached_pairs if small else _pairs)(self._key, individuals, genes, dtype)


def high(bits: np.ndarray) -> np.ndarray:
    return bits >> 32


def low(bits: np.ndarray) -> np.ndarray:
    return bits & 0xFFFFFFFF


def below(half: np.ndarray, limit: int) -> np.ndarray:
    """Whole numbers under `limit`, from 32 bits each."""
    return (half * limit >> 32).astype(np.intp)


@functools.lru_cache(maxsize=1024)
def _generation_key(seed: int, counter: int) -> int:
    return int(_mix(_mix(np.array([seed], np.uint64) + _GOLDEN) + np.uint64(counter))[0])


def _bits(key: int, individuals: np.ndarray, slots: np.ndarray | int) -> np.ndarray:
    bases = (individuals.astype(np.uint64) << 32) * _GOLDEN + np.uint64(key)
    return _mix(bases + np.array(slots, np.uint64, ndmin=1) * _GOLDEN)


def _pairs(key: int, individuals: int, genes: int, dtype: np.dtype) -> np.ndarray:
    bits = _bits(key, np.arange(individuals)[:, None], np.arange(genes))
    halves = np.stack([high(bits), bits], dtype=np.uint32, casting="unsafe")
    pairs = halves * 2.0**-32 if dtype == np.float64 else (halves >> 8).astype(dtype) * 2.0**-24
    pairs.flags.writeable = False
    return pairs


# Every image of a batch draws the same numbers.
_cached_pairs = functools.lru_cache(maxsize=256)(_pairs)
