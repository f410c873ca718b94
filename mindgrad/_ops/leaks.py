"""Noticing when NumPy or `math` takes a tensor's numbers and leaves its gradient behind.

They ask in the same way as `np.asarray(t)` and `float(t)`, which mean just that. So the only difference is in what the
user wrote: the functions that are on the stack, and the source of the expression that is running.
"""

from __future__ import annotations

import ast
import itertools
import linecache
import warnings
from types import CodeType, FrameType
from typing import Any

import numpy as np

from mindgrad._locate import FOLDER

_LIBRARIES = ("numpy", "scipy", "pandas")
# Given a list of tensors, NumPy converts it without asking them what to do.
_ON_LISTS = {"sum", "mean", "average", "median", "prod", "max", "min", "amax", "amin", "var", "std", "norm", "cumsum"}
_CONVERSIONS = {"array", "asarray", "asanyarray", "ascontiguousarray"}
# No gradient is expected of these, nor of any whose name starts with "is", "arg", "assert" or "save".
_FLAT = {"all", "allclose", "any", "array_equal", "ceil", "floor", "histogram", "ndim", "shape", "size", "trunc"}

_USE_TENSOR = "assign into a tensor, as from mindgrad.zeros, or store t.item() if no gradient is wanted"
_USE_STACK = "pass mindgrad.stack(tensors), or collect t.item() if no gradient is wanted"

# By the code's id, as hashing a long script is slow. Holding the code keeps that id its own.
_expressions: dict[tuple[int, int], tuple[ast.expr | None, CodeType]] = {}
_MOST_EXPRESSIONS = 128


def check_array(caller: FrameType) -> None:
    """`caller` is making an array of a tensor that needs a gradient."""
    frame, entry = _users_frame(caller)
    if frame is None:
        return
    if entry is not None and entry.f_globals["__name__"].startswith("numpy.ma."):
        raise TypeError("a masked array would drop the tensor's gradient; use .filled(value), or mindgrad.where")
    if entry is not None and entry.f_globals["__name__"].startswith("numpy.") and entry.f_code.co_name in _ON_LISTS:
        raise TypeError(f"numpy.{entry.f_code.co_name} of a list of tensors would drop their gradients; {_USE_STACK}")
    match expression := _running(frame):
        case ast.Call(func=ast.Attribute(attr="dot")):
            raise TypeError(f"`{ast.unparse(expression)}` would drop the gradient, as NumPy computes it; write a @ b")
        case ast.Call(func=callee, args=arguments):
            function = _value_of(callee, frame)
            name = getattr(function, "__name__", "")
            if isinstance(function, np.ufunc) and any(types.endswith("d") for types in function.types):
                raise TypeError(f"numpy.{name} of a list of tensors would drop their gradients; {_USE_STACK}")
            if name in _CONVERSIONS:
                if arguments and _is_list(arguments[0], frame):
                    _warn(frame, expression, _USE_STACK)
            elif _computes(function, ("numpy", "scipy")):
                _warn(frame, expression, "use mindgrad's functions, or pass t.detach() if no gradient is wanted")
        case ast.BinOp():
            _warn(frame, expression, _USE_STACK)
        case ast.Subscript():
            _warn(frame, expression, _USE_TENSOR)


def check_number(caller: FrameType) -> None:
    """`caller` is making a float of a tensor that needs a gradient."""
    match expression := _running(caller):
        case ast.Call(func=ast.Name(id="float")):
            pass
        case ast.Call(func=callee) if _is_users(caller) and _computes(_value_of(callee, caller), ("math",)):
            _warn(caller, expression, "use mindgrad's function, or pass t.item() if no gradient is wanted")
        case ast.Subscript() if _is_users(caller):
            _warn(caller, expression, _USE_TENSOR)


def _is_users(frame: FrameType) -> bool:
    """Installed packages, such as those that plot, only want the numbers."""
    return "-packages" not in frame.f_code.co_filename and not frame.f_code.co_filename.startswith(FOLDER)


def _users_frame(caller: FrameType) -> tuple[FrameType | None, FrameType | None]:
    """The frame that called into the numerical libraries, if it is the user's, and the one that it called."""
    entry: FrameType | None = None
    frame: FrameType | None = caller
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES:
        entry, frame = frame, frame.f_back
    return frame if frame is not None and _is_users(frame) else None, entry


def _running(frame: FrameType) -> ast.expr | None:
    code, place = frame.f_code, (id(frame.f_code), frame.f_lasti)
    if (known := _expressions.get(place)) is None:
        if len(_expressions) >= _MOST_EXPRESSIONS:
            _expressions.clear()
        known = _expressions[place] = _expression_at(code, frame.f_lasti), code
    return known[0]


def _expression_at(code: CodeType, offset: int) -> ast.expr | None:
    if not hasattr(code, "co_positions"):  # Python 3.10 does not know columns
        return None
    first, last, start, end = next(itertools.islice(code.co_positions(), offset // 2, None))
    lines = [line.encode() for line in linecache.getlines(code.co_filename)[first - 1 : last]] if first else []
    if not lines or start is None:
        return None
    lines[-1] = lines[-1][:end]
    try:
        return ast.parse(b"(" + b"".join(lines)[start:] + b")", mode="eval").body
    except (SyntaxError, ValueError):
        return None


def _value_of(expression: ast.expr, frame: FrameType) -> Any:
    """What a name such as `np.linalg.det` stands for, or None. None of the user's code is run."""
    if isinstance(expression, ast.Name):
        return frame.f_locals.get(expression.id, frame.f_globals.get(expression.id))
    if isinstance(expression, ast.Attribute):
        return getattr(_value_of(expression.value, frame), "__dict__", {}).get(expression.attr)
    return None


def _is_list(expression: ast.expr, frame: FrameType) -> bool:
    written_out = isinstance(expression, (ast.List, ast.Tuple, ast.ListComp))
    return written_out or isinstance(_value_of(expression, frame), (list, tuple))


def _computes(function: Any, packages: tuple[str, ...]) -> bool:
    """Whether this is a function of those packages whose result has a slope."""
    name = getattr(function, "__name__", "")
    if isinstance(function, type) or name in _FLAT or name.startswith(("is", "arg", "assert", "save")):
        return False
    return isinstance(function, np.vectorize) or str(getattr(function, "__module__", "")).partition(".")[0] in packages


def _warn(frame: FrameType, expression: ast.expr, fix: str) -> None:
    warnings.warn_explicit(
        f"`{ast.unparse(expression)}` takes the numbers out of a tensor and drops its gradient; {fix}",
        RuntimeWarning,
        frame.f_code.co_filename,
        frame.f_lineno,
        frame.f_globals.get("__name__"),
        frame.f_globals.setdefault("__warningregistry__", {}),
    )
