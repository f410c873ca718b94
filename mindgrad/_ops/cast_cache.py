"""The cache of weights' casts, for mixed precision."""

from __future__ import annotations

import weakref
from typing import Any

from mindgrad import _core
from mindgrad._core import Tensor
from mindgrad._ops.casts import cast
from mindgrad._ops.dtypes import NAMES, DType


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
