"""Gradient clipping. It never reads a value in Python, so it can be part of a traced step."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from mindgrad._core import Tensor, as_tensor
from mindgrad._ops.arithmetic import clip, maximum
from mindgrad._ops.casts import floating, in_dtype
from mindgrad._ops.elementwise import root_of_squares, square
from mindgrad._ops.logic import isfinite, where
from mindgrad._ops.reductions import widened


def _each(function: Callable[[Tensor], Tensor], x: Any) -> Any:
    """None stays, as it stands for the gradient of a weight that was not used."""
    if isinstance(x, (tuple, list)):
        results = [None if item is None else function(as_tensor(item)) for item in x]
        return results if isinstance(x, list) else tuple(results)
    return function(as_tensor(x))


def _total_norm(x: Any, order: float) -> Tensor:
    parts = [widened(floating(item)) for item in (x if isinstance(x, (tuple, list)) else [x]) if item is not None]
    parts = [part for part in parts if part.size] or [as_tensor(0.0)]
    if order == math.inf:
        return functools.reduce(maximum, (abs(part).max() for part in parts))
    if order == 2:
        return root_of_squares(functools.reduce(operator.add, (square(part).sum() for part in parts)))
    return functools.reduce(operator.add, ((abs(part) ** order).sum() for part in parts)) ** (1 / order)


def _scaled(x: Any, factor: Tensor) -> Any:
    return _each(lambda item: in_dtype(item * factor, floating(item).dtype), x)


def _check_limit(op: str, limit: Any) -> None:
    if not isinstance(limit, Tensor) and not limit > 0:
        raise ValueError(f"{op}: the largest norm must be positive, not {limit}")


def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    """A tensor, or each of a tuple of them, kept between two bounds."""
    return _each(lambda item: clip(item, clip_value_min, clip_value_max), x)


def clip_by_global_norm(x: Any, clip_norm: Any = 1.0) -> Any:
    """Tensors scaled together, so that the norm of all their elements is at most `clip_norm`."""
    _check_limit("clip_by_global_norm", clip_norm)
    return _scaled(x, clip_norm / maximum(_total_norm(x, 2), clip_norm))


def clip_by_norm(x: Any, max_norm: Any, norm_type: float = 2.0, error_if_nonfinite: bool = False) -> Any:
    """Tensors scaled together by `max_norm` / (their norm + 1e-6), if that is below 1."""
    _check_limit("clip_by_norm", max_norm)
    total = _total_norm(x, norm_type)
    if error_if_nonfinite and not isfinite(total):
        raise RuntimeError(f"clip_by_norm: the norm is {total}; look for the first NaN or inf among the gradients")
    factor = max_norm / (total + 1e-6)
    return _scaled(x, where(factor < 1, factor, 1))
