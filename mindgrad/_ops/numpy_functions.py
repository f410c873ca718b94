"""NumPy's functions, called on tensors: they stay differentiable, or they fail by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from mindgrad import _core
from mindgrad._core import Tensor
from mindgrad._ops import catalogue, linalg

_SYNONYMS = {
    "absolute": "abs",
    "fabs": "abs",
    "positive": "copy",
    "remainder": "mod",
    "radians": "deg2rad",
    "degrees": "rad2deg",
    "amax": "max",
    "amin": "min",
    "around": "round",
    "expit": "sigmoid",
}
_RENAMED_ARGUMENTS = {"a_min": "min", "a_max": "max", "newshape": "shape", "correction": "ddof"}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}

# NumPy has `out` or `dtype` after this many arguments, where ours have something else.
_SHARED_POSITIONS = {"sum": 3, "mean": 3, "prod": 3, "max": 2, "min": 2, "argmax": 2, "argmin": 2, "any": 2, "all": 2}

# Their results serve control flow and bookkeeping, where a plain answer is wanted.
_PLAIN = {"nonzero", "argsort", "count_nonzero", "isclose"}
# They return floats that do not depend on the values in any way that has a slope.
_CONSTANT = {"empty_like", "histogram", "histogram2d", "histogram_bin_edges"}
_WRITING = {"copyto", "put", "place", "putmask", "put_along_axis", "fill_diagonal", "at"}


def _ours(name: str) -> Callable[..., Any] | None:
    return None if name in _PLAIN else catalogue.functions.get(_SYNONYMS.get(name, name))


@functools.cache
def _accepts(function: Callable[..., Any], count: int, keywords: tuple[str, ...]) -> bool:
    if isinstance(function, _core.Op):
        return not keywords and count == len(function.rules)
    import inspect

    try:
        inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return count <= _SHARED_POSITIONS.get(function.__name__, count)


def _holds_floats(result: Any) -> bool:
    if isinstance(result, (tuple, list)):
        return any(map(_holds_floats, result))
    return isinstance(result, (float, complex, np.inexact)) or (
        isinstance(result, np.ndarray) and result.dtype.kind in "fcO"
    )


def _on_arrays(label: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Let NumPy do it, unless that would lose a gradient."""
    seen: list[Tensor] = []

    def unwrapped(value: Any) -> Any:
        if isinstance(value, Tensor):
            seen.append(value)
            return value.numpy()
        return type(value)(map(unwrapped, value)) if type(value) in (list, tuple) else value

    args, kwargs = unwrapped(args), {key: unwrapped(value) for key, value in kwargs.items()}
    at_stake = _core.grad_enabled() and any(x.requires_grad for x in seen) and function.__name__ not in _CONSTANT
    if at_stake and (kwargs.get("out") is not None or function.__name__ in _WRITING):
        raise TypeError(
            f"{label} would write a tensor into an array and drop its gradient; "
            "write `a = a + t` for `a += t`, or pass t.detach() if no gradient is wanted"
        )
    result = function(*args, **kwargs)
    if at_stake and _holds_floats(result):
        called = f" with {', '.join(f'{key}=' for key in kwargs)}" if kwargs else ""
        raise TypeError(
            f"{label}{called} has no derivative in mindgrad and would drop the gradient; build it from mindgrad's "
            "functions, give it rules with mindgrad.primitive, or pass t.detach() if no gradient is wanted"
        )
    return result


def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    name = ufunc.__name__
    if method == "__call__" and not kwargs and (function := _ours(name)):
        return function(*inputs)
    if method == "reduce" and name in _REDUCTIONS and set(kwargs) <= {"axis", "keepdims"}:
        return catalogue.functions[_REDUCTIONS[name]](*inputs, **{"axis": 0, **kwargs})
    if method == "__call__":
        return _on_arrays(f"numpy.{name}", ufunc, inputs, kwargs)
    return _on_arrays(f"numpy.{name}.{method}", getattr(ufunc, method), inputs, kwargs)


def array_function(self: Tensor, func: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    name, module = func.__name__, func.__module__
    if name in ("shape", "ndim", "size") and len(args) == 1 and not kwargs:
        return getattr(args[0], name)  # without reading the value, which would end a trace
    function = _ours(name) if module == "numpy" else None
    if module == "numpy.linalg" and name in linalg.__all__:
        function = getattr(linalg, name)
    given = {
        _RENAMED_ARGUMENTS.get(key, key): value
        for key, value in kwargs.items()
        if key not in ("optimize", "kind", "stable") and not (key in ("out", "dtype") and value is None)
    }
    if function and _accepts(function, len(args), tuple(given)):
        return function(*args, **given)
    return _on_arrays(f"{module}.{name}", func, args, kwargs)
