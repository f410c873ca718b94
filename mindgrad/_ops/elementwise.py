"""Functions of one number, applied to each element. In a rule, `g` is the gradient of the result `out`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mindgrad import _core
from mindgrad._core import Op, Tensor, as_tensor, zeros_like
from mindgrad._ops.casts import floating, identity
from mindgrad._ops.logic import isnan, where
from mindgrad._ops.numpy_tier import served_by
from mindgrad._ops.primitive import composite, define

__all__ = [
    "abs",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctanh",
    "cbrt",
    "ceil",
    "cos",
    "cosh",
    "deg2rad",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "log",
    "log1p",
    "log2",
    "log10",
    "nan_to_num",
    "negative",
    "rad2deg",
    "reciprocal",
    "rint",
    "round",
    "rsqrt",
    "sign",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "tan",
    "tanh",
    "trunc",
]

negative: Op = define("neg", "−x.", x=lambda g: -g)
abs: Op = define("abs", "|x|. Its slope at 0 is 0.", x=lambda g, x: g * sign(x))
square: Op = define("square", "x².", x=lambda g, x: g * (2 * x))
sqrt: Op = define("sqrt", "√x.", casts="float", x=lambda g, out: g / (2 * out))
reciprocal: Op = define("reciprocal", "1 / x.", casts="float", x=lambda g, out: -g * out * out)
exp: Op = define("exp", "eˣ.", casts="float", x=lambda g, out: g * out)
expm1: Op = define("expm1", "eˣ − 1, accurate near 0.", casts="float", x=lambda g, x: g * exp(x))
log: Op = define("log", "The natural logarithm of x.", casts="float", x=lambda g, x: g / x)
log1p: Op = define("log1p", "log(1 + x), accurate near 0.", casts="float", x=lambda g, x: g / (1 + x))
sin: Op = define("sin", "The sine of x, in radians.", casts="float", x=lambda g, x: g * cos(x))
cos: Op = define("cos", "The cosine of x, in radians.", casts="float", x=lambda g, x: -g * sin(x))
tan: Op = define("tan", "The tangent of x, in radians.", casts="float", x=lambda g, out: g * (1 + out * out))
tanh: Op = define("tanh", "The hyperbolic tangent of x.", casts="float", x=lambda g, out: g * (1 - out * out))
erf: Op = define("erf", "The error function.", casts="float", x=lambda g, x: g * (2 / math.sqrt(math.pi)) * exp(-x * x))

_core.bind_operator(negative)
_core.bind_operator(abs)

# Steps are flat wherever they have a slope at all.
sign: Op = define("sign", "−1, 0 or 1, as x is negative, zero or positive.", x=lambda g: zeros_like(g))
floor: Op = define("floor", "The largest whole number that is at most x.", x=lambda g: zeros_like(g))
ceil: Op = define("ceil", "The smallest whole number that is at least x.", x=lambda g: zeros_like(g))
rint: Op = define(
    "rint", "The nearest whole number; halves go to the even one.", casts="float", x=lambda g: zeros_like(g)
)
trunc: Op = define("trunc", "x without its fraction.", **served_by(np.trunc), x=lambda g: zeros_like(g))


def _from_numpy(function: Callable[..., Any]) -> dict[str, Any]:
    return {"casts": "float", **served_by(function)}


sinh: Op = define("sinh", "The hyperbolic sine of x.", **_from_numpy(np.sinh), x=lambda g, x: g * cosh(x))
cosh: Op = define("cosh", "The hyperbolic cosine of x.", **_from_numpy(np.cosh), x=lambda g, x: g * sinh(x))
arcsin: Op = define(
    "arcsin", "The inverse of sin.", **_from_numpy(np.arcsin), x=lambda g, x: g / sqrt((1 - x) * (1 + x))
)
arccos: Op = define(
    "arccos", "The inverse of cos.", **_from_numpy(np.arccos), x=lambda g, x: -g / sqrt((1 - x) * (1 + x))
)
arctan: Op = define("arctan", "The inverse of tan.", **_from_numpy(np.arctan), x=lambda g, x: g / (1 + x * x))
arcsinh: Op = define("arcsinh", "The inverse of sinh.", **_from_numpy(np.arcsinh), x=lambda g, out: g / cosh(out))
arccosh: Op = define("arccosh", "The inverse of cosh.", **_from_numpy(np.arccosh), x=lambda g, out: g / sinh(out))
arctanh: Op = define(
    "arctanh", "The inverse of tanh.", **_from_numpy(np.arctanh), x=lambda g, x: g / ((1 - x) * (1 + x))
)
exp2: Op = define("exp2", "2ˣ.", **_from_numpy(np.exp2), x=lambda g, out: g * out * math.log(2))
log2: Op = define("log2", "The logarithm of x to base 2.", **_from_numpy(np.log2), x=lambda g, x: g / (x * math.log(2)))
log10: Op = define(
    "log10", "The decimal logarithm of x.", **_from_numpy(np.log10), x=lambda g, x: g / (x * math.log(10))
)
cbrt: Op = define("cbrt", "The cube root of x.", **_from_numpy(np.cbrt), x=lambda g, out: g / (3 * out * out))


@composite
def rsqrt(x: Any) -> Tensor:
    """1 / √x."""
    return reciprocal(sqrt(x))


@composite
def deg2rad(x: Any) -> Tensor:
    """Degrees as radians."""
    return floating(x) * (math.pi / 180)


@composite
def rad2deg(x: Any) -> Tensor:
    """Radians as degrees."""
    return floating(x) * (180 / math.pi)


@composite
def round(x: Any, decimals: int = 0) -> Tensor:
    """`x` rounded to so many decimals; halves go to the even neighbour."""
    x = as_tensor(x)
    if x.dtype.kind != "f" and decimals >= 0:
        return identity(x)
    if decimals < 0:
        return (rint(x / 10.0**-decimals) * 10.0**-decimals).astype(x.dtype)
    return rint(x * 10.0**decimals) / 10.0**decimals if decimals else rint(x)


@composite
def nan_to_num(x: Any, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """`x` with numbers in the place of NaN and the infinities, by default 0 and the dtype's extremes."""
    x = as_tensor(x)
    if x.dtype.kind != "f":
        return identity(x)
    largest = float(np.finfo(x.dtype).max)
    x = where(x == math.inf, largest if posinf is None else posinf, x)
    x = where(x == -math.inf, -largest if neginf is None else neginf, x)
    return where(isnan(x), nan, x)


def root_of_squares(total: Tensor) -> Tensor:
    """√total with slope 0 at 0, where a norm has its kink. The inner `where` keeps 0 · inf out of the gradient."""
    zero = total == 0
    return where(zero, 0, sqrt(where(zero, 1, total)))
