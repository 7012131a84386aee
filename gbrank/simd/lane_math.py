"""exp, log and their relatives on float32 lanes, to about 1e-6. LLVM has no vector versions of its own."""

import math
import operator
from typing import Any

import numpy as np
from numba import types
from numba.extending import lower_builtin, overload

from gbrank.simd.jit import jit
from gbrank.simd.lanes import FLOATS, Lanes, Vector, declare, floats, reinterpret

_LN2 = math.log(2)
EXP_RANGE = 64 * _LN2  # `exp` saturates outside ± this.
_ROUNDER = 1.5 * 2**23  # Adding it leaves the nearest integer in a float's low bits.
_SQRT_HALF_BITS = 0x3F3504F3


def _fit(function: Any, low: float, high: float, degree: int) -> tuple[float, ...]:
    series = np.polynomial.Chebyshev.interpolate(function, degree, (low, high))
    return tuple(map(float, series.convert(kind=np.polynomial.Polynomial).coef))


# Both are fitted around a factor x, so that exp(0) = 1 and log(1) = 0 exactly.
_EXP = _fit(lambda x: np.expm1(_LN2 * x) / x, -0.501, 0.502, 4)
_LOG = _fit(lambda x: np.log1p(x) / x, math.sqrt(0.5) - 1, math.sqrt(2) - 1, 6)


@jit
def exp(x: Vector) -> Vector:
    """Saturates at 2^±64, so that products of results stay clear of infinity and of slow subnormal numbers."""
    power = np.minimum(np.maximum(x * (1 / _LN2), -64.0), 64.0)
    rounded = power + _ROUNDER
    f = power - (rounded - _ROUNDER)
    c = _EXP
    fraction = 1.0 + f * (c[0] + f * (c[1] + f * (c[2] + f * (c[3] + f * c[4]))))
    return reinterpret(reinterpret(fraction) + (reinterpret(rounded) << 23))


@jit
def log(x: Vector) -> Vector:
    """For positive x."""
    bits = reinterpret(x)
    exponent = (bits - _SQRT_HALF_BITS) & -(1 << 23)
    f = reinterpret(bits - exponent) - 1.0
    c = _LOG
    series = c[0] + f * (c[1] + f * (c[2] + f * (c[3] + f * (c[4] + f * (c[5] + f * c[6])))))
    return floats(exponent) * (_LN2 / 2**23) + f * series


def _stands_in_for(function: Any, implementation: Any) -> None:
    declare(function, 1, lambda _: FLOATS(FLOATS))
    lower_builtin(function, Lanes)(
        lambda context, builder, signature, args: context.compile_internal(builder, implementation, signature, args)
    )


@jit
def _checked_log(x: Vector) -> Vector:
    """With NumPy's results outside the domain, so that a user's mistake surfaces."""
    return np.where((x > 0.0) & (x < np.inf), log(x), np.where(x == 0.0, -np.inf, np.sqrt(x)))


_stands_in_for(np.exp, lambda x: np.where(x == x, exp(x), x))
_stands_in_for(np.log, lambda x: _checked_log(x))
_stands_in_for(np.log1p, lambda x: _checked_log(1.0 + x))
_stands_in_for(np.tanh, lambda x: 1.0 - 2.0 / (1.0 + np.exp(2.0 * x)))


@overload(operator.pow, strict=False)
def _power(base: Any, exponent: Any) -> Any:
    if isinstance(exponent, Lanes):
        return lambda base, exponent: np.exp(exponent * np.log(floats(base)))
    if isinstance(base, Lanes) and isinstance(exponent, types.Integer):
        return _whole_power
    if isinstance(base, Lanes):
        return lambda base, exponent: np.exp(exponent * np.log(base))
    return None


def _whole_power(base: Any, exponent: Any) -> Any:
    result = floats(1.0)
    for _ in range(abs(exponent)):
        result *= base
    return result if exponent >= 0 else 1.0 / result
