"""Switching the recording of gradients off and on, for one thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from mindgrad._core import GradMode

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode(GradMode):
    _enabled: ClassVar[bool]

    def __init__(self, *mistaken: Any) -> None:
        if mistaken:
            name = type(self).__name__
            raise TypeError(f"{name}: takes no arguments; write `with mg.{name}():`, or @mg.{name}() above a function")
        GradMode.__init__(self, self._enabled)

    def __call__(self, function: _Function) -> _Function:
        @functools.wraps(function)
        def in_mode(*args: Any, **kwargs: Any) -> Any:
            with type(self)():
                return function(*args, **kwargs)

        return cast(_Function, in_mode)


class no_grad(_Mode):
    """Record nothing in this block (`with mg.no_grad():`) or function (`@mg.no_grad()`). `grad` still records."""

    _enabled = False


class enable_grad(_Mode):
    """Record again inside a `no_grad` block."""

    _enabled = True
