"""What a run holds of a tensor: all of it, or statistics and a preview."""

from __future__ import annotations

import math
import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mindgrad._core import Tensor

Array: TypeAlias = NDArray[Any]
PREVIEW_ELEMENTS = 256
_sizes: dict[int, tuple[Any, float]] = {}  # by `id`, while the value lives: one weight is worded in many places


class Statistics(NamedTuple):
    """The first four describe the finite elements; the last two are counts."""

    rms: float
    mean: float
    low: float
    high: float
    zeros: int
    nonfinite: int


@dataclass(frozen=True, eq=False)
class Summary:
    """Stands for a value that was not kept whole. `preview` is its first corner."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    statistics: Statistics | None = None
    preview: Array | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


Held: TypeAlias = "Tensor | Array | Summary"


def whole(held: Held | None) -> Array | None:
    """The value as a read-only array, or None if it was not kept whole."""
    if isinstance(held, Tensor):
        return held._peek()
    return held if isinstance(held, np.ndarray) else None


def nbytes(held: Held) -> int:
    return held.size * held.dtype.itemsize


def rms(held: Held | None) -> float | None:
    """The root mean square, which is NaN or inf if any element is."""
    key = id(held)
    if key in _sizes:
        return _sizes[key][1]
    array = whole(held)
    if array is None:
        known = held.statistics if isinstance(held, Summary) else None
        return known and (math.nan if known.nonfinite else known.rms)
    if array.size <= 1:
        return abs(float(array.item())) if array.size else 0.0
    size = _rms_of(array.ravel())
    _sizes[key] = weakref.ref(held, partial(_sizes.pop, key)), size
    return size


def _rms_of(flat: Array) -> float:
    # Not BLAS, whose threads take longer to wake than this takes, and would compete with the user's loop.
    wide = flat if flat.dtype.char in "fd" else flat.astype(np.float64)
    squares = float(np.einsum("i,i", wide, wide))
    if 1e-30 < squares < math.inf:
        return math.sqrt(squares / wide.size)
    # Vanished and exploded gradients are the interesting ones, and their squares leave the range of a float.
    largest = float(np.abs(wide).max())
    if not 0 < largest < math.inf:
        return largest
    with np.errstate(under="ignore"):
        scaled = np.divide(wide, largest, dtype=np.float64)
    return largest * math.sqrt(float(np.einsum("i,i", scaled, scaled)) / wide.size)


def is_finite(held: Held | None) -> bool:
    """False only if the value is known to hold a NaN or an infinity."""
    size = rms(held)
    return size is None or math.isfinite(size)


def statistics(held: Held) -> Statistics | None:
    array = whole(held)
    if array is None:
        return held.statistics if isinstance(held, Summary) else None
    finite = array[np.isfinite(array)].astype(np.float64)
    if not finite.size:
        return Statistics(0.0, 0.0, 0.0, 0.0, 0, array.size)
    mean, zeros = float((finite / finite.size).sum()), int((finite == 0).sum())
    return Statistics(
        rms(finite) or 0.0, mean, float(finite.min()), float(finite.max()), zeros, array.size - finite.size
    )


def shrink(held: Held, limit: int = PREVIEW_ELEMENTS) -> Held:
    """The value itself if it has at most `limit` elements, else its summary."""
    if held.size <= limit or isinstance(held, Summary):
        return held
    array = whole(held)
    assert array is not None
    corner = [slice(1)] * (array.ndim - 2) + [slice(16)] * 2 if array.ndim > 1 else [slice(PREVIEW_ELEMENTS)]
    return Summary(array.shape, array.dtype, statistics(array), array[tuple(corner)].copy())
