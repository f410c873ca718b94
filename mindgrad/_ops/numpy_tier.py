"""NumPy's functions as kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mindgrad._ops.axes import Shape
from mindgrad._ops.dtypes import DType
from mindgrad._ops.shapes import broadcast_shapes

Layout = tuple[Shape, DType]


def quietly(function: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel whose result has the dtype of its first input."""

    def kernel(*arguments: Any) -> Any:
        # Native kernels give NaN and inf without a warning, and which tier serves an op should not show.
        with np.errstate(all="ignore"):
            return np.asarray(function(*arguments), arguments[0].dtype)

    return kernel


def served_by(ufunc: Callable[..., Any]) -> dict[str, Any]:
    """The arguments of `define` for a function that broadcasts its inputs and keeps their dtype."""

    def infer(*layouts: Layout) -> Layout:
        return broadcast_shapes(ufunc.__name__, *(shape for shape, _ in layouts)), layouts[0][1]

    return {"numpy": quietly(ufunc), "infer": infer}
