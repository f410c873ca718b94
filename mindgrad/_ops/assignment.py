"""Changing a tensor. No value is ever overwritten: the handle is pointed at a new one, so saved values stay true."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from mindgrad._core import Tensor, as_tensor
from mindgrad._ops import indexing
from mindgrad._ops.casts import in_dtype, stop_gradient

_KINDS = "bif"


def update(op: str, x: Tensor, result: Tensor) -> Tensor:
    """Make `x` stand for `result`, which must fit it."""
    if result.shape != x.shape:
        raise ValueError(f"{op}: the result has shape {result.shape} and the tensor {x.shape}; bind it to a new name")
    if result.dtype != x.dtype:
        if _KINDS.index(result.dtype.kind) > _KINDS.index(x.dtype.kind):
            raise TypeError(
                f"{op}: a {result.dtype} result does not fit a {x.dtype} tensor; "
                "start from a float such as 0.0, or bind the result to a new name"
            )
        result = in_dtype(result, x.dtype)
    x._assign(result)
    return x


def in_place(op: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method that makes a tensor stand for `function(tensor, ...)`."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        return update(op, self, function(self, *args, **kwargs))

    return method


def mutator(op: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """`in_place` for a named method. An operator on a slice is followed by an assignment, but a method is not."""

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self._sliced:
            raise _lost_write(op)
        return update(op, self, function(self, *args, **kwargs))

    method.__doc__ = f"`{op}`, in place."
    return method


def _lost_write(op: str) -> ValueError:
    return ValueError(
        f"{op}: this tensor is a slice or a rearrangement of another, and those are values, so the other would not "
        "change; write a[i, j] = v for a[i][j] = v, or change a .copy() and keep that"
    )


def _references_to_a_temporary() -> int | None:
    """How many references `set_items` sees to an object that has no name, if this interpreter lets that be told."""
    counts = []

    class Probe:
        def __setitem__(self, key: Any, value: Any) -> None:
            counts.append(sys.getrefcount(self))

    named = Probe()
    Probe()[0] = named[0] = 0
    return counts[0] if counts[0] < counts[1] else None


_TEMPORARY = _references_to_a_temporary()


def set_items(x: Tensor, key: Any, value: Any) -> None:
    # Nobody could see a write to a temporary, so `a.reshape(-1)[0] = v` must have been meant for `a`.
    if x._sliced or (sys.getrefcount(x) == _TEMPORARY and type(x) is not Data):
        raise _lost_write("assignment")
    x._assign(indexing.setitem(x, key, value))


def set_data(x: Tensor, data: Any) -> Tensor:
    """Give this tensor new values of the same shape, cast to its dtype. Nothing is recorded."""
    if x._sliced:
        raise _lost_write("set_data")
    value = as_tensor(data)
    if isinstance(data, (int, float)):
        value = value.broadcast_to(x.shape)
    if value.shape != x.shape:
        raise ValueError(
            f"set_data: {x.name or 'the tensor'} has shape {x.shape} and the data has {value.shape}; "
            "reshape the data, or make a new Parameter"
        )
    x._set_value(in_dtype(value, x.dtype))
    return x


class Data(Tensor):
    """What `x.data` gives: the value of `x` without its gradient, and assigning to it assigns to `x`."""

    def __init__(self, owner: Tensor) -> None:
        super().__init__(stop_gradient(owner))
        self._owner, self._sliced = owner, owner._sliced

    def _assign(self, value: Tensor) -> None:
        self._set_value(value)

    def _set_value(self, value: Tensor) -> None:
        super()._set_value(value)
        self._owner._set_value(value)
