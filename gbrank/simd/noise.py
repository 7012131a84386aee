"""Random numbers as a pure function of a seed and a query's index, so that threads cannot change them."""

import numpy as np

from gbrank.simd.jit import jit
from gbrank.simd.lane_math import log
from gbrank.simd.lanes import LANES, Vector, counting, reinterpret
from gbrank.simd.memory import Pointer, store

NO_NOISE, LOGISTIC, GAUSSIAN = range(3)
NOISE_BOUND = 17.0  # No draw is larger, since the uniform number behind it has 23 bits.


@jit
def scramble(seed: int, index: int) -> int:
    """A well-mixed, non-negative number: the finaliser of SplitMix64."""
    x = np.uint64(seed) + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((x ^ (x >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@jit
def draw(kind: int, seed: int, noise: Pointer, count: int) -> None:
    """Write `count` standard logistic or Gaussian numbers, in whole lanes."""
    state = seeded(counting(seed), seed >> 32)
    for first in range(0, count, LANES):
        state = state * 0x915F77F5 + 0x34636463  # A linear congruential step; only its good, high bits are used.
        uniform = uniform_of(state)
        store(noise, first, log(uniform / (1.0 - uniform)) if kind == LOGISTIC else _normal_quantile(uniform))


@jit
def uniform_of(state: Vector) -> Vector:
    """The high bits, as a number between 0 and 1."""
    return reinterpret((state >> 9) | 0x3F800000) - (1 - 2.0**-24)


@jit
def seeded(seeds: Vector, stream: int) -> Vector:
    """The states of 16 unrelated generators."""
    x = ((seeds ^ (seeds >> 16)) + stream) * 0x7FEB352D
    x = (x ^ (x >> 15)) * 0x846CA68B
    return x ^ (x >> 16)


@jit
def _normal_quantile(uniform: Vector) -> Vector:
    """Abramowitz and Stegun's formula 26.2.23, good to 5e-4."""
    t = np.sqrt(-2.0 * log(np.minimum(uniform, 1.0 - uniform)))
    size = t - (2.515517 + t * (0.802853 + t * 0.010328)) / (1.0 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    return np.where(uniform > 0.5, size, -size)
