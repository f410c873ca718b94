"""Ops that keep a value and change its dtype or its place in the graph."""

from __future__ import annotations

import weakref
from typing import Any

from mindgrad import _core
from mindgrad._core import Op, Tensor, as_tensor
from mindgrad._ops.dtypes import NAMES, DType, dtype_of, float64
from mindgrad._ops.primitive import define

__all__ = ["astype", "copy", "stop_gradient"]

# The engine casts every gradient to its input's dtype, which leaves this rule nothing to do.
cast: Op = define("cast", "x in another dtype.", attributes=("dtype",), casts="none", x=lambda g: g)
identity: Op = define("identity", "x, as a node of its own.", casts="none", x=lambda g: g)
stop_gradient: Op = define("stop_gradient", "The value of x, through which no gradient flows.", casts="none", x=None)

for _op in (cast, identity, stop_gradient):
    _core.bind_operator(_op)


def astype(x: Any, dtype: Any) -> Tensor:
    """A new tensor with the values of `x` in `dtype`. Gradients flow between floating dtypes."""
    x, dtype = as_tensor(x), dtype_of(dtype)
    return identity(x) if x.dtype == dtype else cast(x, NAMES[dtype])


def copy(x: Any) -> Tensor:
    """A tensor that can be assigned to without changing `x`. Gradients flow through it."""
    return identity(x)


def in_dtype(x: Any, dtype: DType) -> Tensor:
    """`x` itself if it has this dtype already, so that no needless node is recorded."""
    x = as_tensor(x)
    return x if x.dtype == dtype else cast(x, NAMES[dtype])


def floating(x: Any) -> Tensor:
    """`x`, with integers and booleans turned into float64."""
    x = as_tensor(x)
    return x if x.dtype.kind == "f" else in_dtype(x, float64)


class CastCache:
    """Lets all the uses of a weight in one mixed-precision step share one cast.

    A cast stands until the weight changes or a backward pass ends the step. A trace must make its own casts, and shares
    them only within the scope that its caller names.
    """

    def __init__(self) -> None:
        self._casts: dict[tuple[int, DType], tuple[Any, Tensor, Any]] = {}
        self._hits = self._misses = 0

    def get(self, weight: Tensor, dtype: DType, scope: dict[Any, Any]) -> Tensor:
        value, key = weight._peek(), (id(weight), dtype)
        casts = scope if _core.tracing() else self._casts
        stamp = value.ctypes.data, weight._leaf_id, _core.grad_enabled(), _core.observing(), _backward_passes()
        entry = casts.get(key)
        if entry and entry[0] == stamp:
            self._hits += 1
            return entry[1]
        self._misses += 1
        result = cast(weight, NAMES[dtype])
        # While `value` is held, no later value of the weight can take its address.
        casts[key] = stamp, result, (value, weakref.ref(weight, lambda _: casts.pop(key, None)))
        return result

    def info(self) -> dict[str, int]:
        return {"hits": self._hits, "misses": self._misses, "entries": len(self._casts)}

    def clear(self) -> None:
        self._casts.clear()
        self._hits = self._misses = 0


def _backward_passes() -> tuple[int, ...]:
    """Something that every backward pass changes."""
    return tuple(_core.cache_counts()["bprop"].values())


cast_cache = CastCache()
