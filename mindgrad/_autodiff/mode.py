"""Switching the recording of gradients off and on, for one thread."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar, cast

from mindgrad._core import grad_enabled, set_grad_enabled

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Mode:
    _enabled: ClassVar[bool]

    def __init__(self) -> None:
        self._before: list[bool] = []

    def __enter__(self) -> None:
        self._before.append(grad_enabled())
        try:
            set_grad_enabled(self._enabled)
        except BaseException:  # an interrupt here would skip __exit__
            set_grad_enabled(self._before[-1])
            raise

    def __exit__(self, *error: object) -> None:
        set_grad_enabled(self._before.pop())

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
