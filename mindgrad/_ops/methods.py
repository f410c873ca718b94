"""The methods and operators of Tensor that are written in Python. `install` copies them onto the compiled class."""

from __future__ import annotations

import builtins
import copy as copying
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mindgrad import _core
from mindgrad._ops import (
    activations,
    arithmetic,
    assignment,
    casts,
    creation,
    dtypes,
    elementwise,
    indexing,
    joining,
    linalg,
    logic,
    numpy_functions,
    products,
    random,
    rearranging,
    reductions,
    shapes,
    slicing,
    sorting,
)
from mindgrad._ops.assignment import in_place
from mindgrad._ops.axes import axis_of, unpacked, wholes

Method = Callable[..., "_core.Tensor"]


def _method(function: Callable[..., Any]) -> Method:
    """A function as a method, which an Op cannot be by itself."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **kwargs)

    method.__doc__ = function.__doc__
    return method


def _reflected(function: Callable[..., Any]) -> Method:
    return lambda self, other: function(other, self)


def _bitwise(symbol: str, function: Callable[..., Any]) -> Method:
    def method(*operands: Any) -> Any:
        tensors = [_core.as_tensor(operand) for operand in operands]
        if any(x.dtype != dtypes.bool_ for x in tensors):
            raise TypeError(
                f"{symbol} needs bool tensors, not {' and '.join(str(x.dtype) for x in tensors)}; "
                "put comparisons in brackets, as in (a > 0) & (b > 0), and write ** for a power"
            )
        return function(*tensors)

    return method


_SPELLINGS = {"dim": "axis", "keepdim": "keepdims", "keep_dims": "keepdims", "correction": "ddof"}


def _respelled(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {_SPELLINGS.get(key, key): value for key, value in kwargs.items()}


def _along(function: Callable[..., Any]) -> Method:
    """A method that also takes PyTorch's `dim` and `keepdim`, and MindSpore's `keep_dims`."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return function(self, *args, **_respelled(kwargs)) if kwargs else function(self, *args)

    method.__doc__ = function.__doc__
    return method


def _extreme(value: Callable[..., Any], position: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = value(self, *args, **_respelled(kwargs))
        return (result, position(self, *args, **_respelled(kwargs))) if "dim" in kwargs else result

    method.__doc__ = f"{value.__doc__} Called with `dim=`, it returns the values and their indices, as in PyTorch."
    return method


def _scatter(function: Callable[..., Any]) -> Method:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        unbiased = kwargs.pop("unbiased", "dim" in kwargs)
        return function(self, *args, **{"ddof": int(unbiased), **_respelled(kwargs)})

    method.__doc__ = f"{function.__doc__} Called with `dim=`, `ddof` is 1 by default, as in PyTorch."
    return method


def _converter(dtype: dtypes.DType) -> Method:
    def method(self: Any) -> Any:
        return casts.astype(self, dtype)

    method.__doc__ = f"`astype({dtype})`."
    return method


def _only_element(x: Any, wanted: str) -> Any:
    if x.size != 1:
        fix = ".any() or .all(), or choose with where" if wanted == "truth value" else ".sum(), .mean() or an index"
        raise ValueError(f"a tensor of shape {x.shape} has no single {wanted}; use {fix}")
    return x.item()


def _restore(kind: Any, array: Any, requires_grad: bool, name: str | None, grad: Any) -> Any:
    x = kind.__new__(kind)
    _core.Tensor.__init__(x, array, None, requires_grad, name)
    if grad is not None:
        x.grad = grad
    return x


class TensorMethods:
    """`self` is always a Tensor here."""

    # Operators

    __pow__ = arithmetic.power
    __rpow__ = _reflected(arithmetic.power)
    __mod__ = _method(arithmetic.mod)
    __rmod__ = _reflected(arithmetic.mod)
    __floordiv__ = _method(arithmetic.floor_divide)
    __rfloordiv__ = _reflected(arithmetic.floor_divide)
    __pos__ = casts.copy
    __and__ = __rand__ = _bitwise("&", logic.logical_and)
    __or__ = __ror__ = _bitwise("|", logic.logical_or)
    __xor__ = __rxor__ = _bitwise("^", logic.logical_xor)
    __invert__ = _bitwise("~", logic.logical_not)
    __iadd__ = add_ = in_place("+=", arithmetic.add)
    __isub__ = sub_ = in_place("-=", arithmetic.subtract)
    __imul__ = mul_ = in_place("*=", arithmetic.multiply)
    __itruediv__ = div_ = in_place("/=", arithmetic.divide)
    __ipow__ = in_place("**=", arithmetic.power)
    __imod__ = in_place("%=", arithmetic.mod)
    __ifloordiv__ = in_place("//=", arithmetic.floor_divide)
    __getitem__: Method = indexing.getitem
    __setitem__: Callable[..., None] = assignment.set_items

    # Python's protocols

    def __len__(self: Any) -> builtins.int:
        if not self.ndim:
            raise TypeError("a scalar tensor has no length and cannot be iterated over; read it with .item()")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator[_core.Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self: Any, value: Any) -> builtins.bool:
        return bool(reductions.any(self == value))

    def __bool__(self) -> builtins.bool:
        return bool(_only_element(self, "truth value"))

    def __float__(self) -> builtins.float:
        return float(_only_element(self, "number"))

    def __int__(self) -> builtins.int:
        return int(_only_element(self, "number"))

    def __index__(self: Any) -> builtins.int:
        if self.dtype.kind != "i" or self.ndim:
            raise TypeError(f"only an integer scalar is an index, not a {self.dtype} tensor of shape {self.shape}")
        return self.item()

    def __round__(self: Any, digits: builtins.int | None = None) -> Any:
        return elementwise.round(self, digits or 0)

    def __format__(self: Any, spec: str) -> str:
        return format(_only_element(self, "number"), spec) if spec else str(self)

    def __str__(self: Any) -> str:
        return str(self.numpy())

    def __repr__(self: Any) -> str:
        kind = "Parameter" if type(self).__name__ == "Parameter" else "tensor"
        parts = [np.array2string(self._peek(), separator=", ", prefix=f"{kind}(")]
        if not self.size:
            parts.append(f"shape={self.shape}")
        if self.dtype not in (dtypes.float64, dtypes.int64, dtypes.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.requires_grad:
            parts.append("requires_grad=True")
        if self.name:
            parts.append(f"name={self.name!r}")
        return f"{kind}({', '.join(parts)})"

    def __reduce__(self: Any) -> tuple[Any, ...]:
        kind = _core.Tensor if isinstance(self, assignment.Data) else type(self)
        state = None if kind is _core.Tensor else self.__dict__ or None
        return _restore, (kind, self.numpy(), self.requires_grad, self.name, self.grad if self.is_leaf else None), state

    def __copy__(self: Any) -> Any:
        return self.__deepcopy__({})

    def __deepcopy__(self: Any, memo: dict[builtins.int, Any]) -> Any:
        if not self.is_leaf:  # a new leaf would silently cut the graph
            return casts.copy(self)
        restore, (*arguments, grad), state = self.__reduce__()
        memo[id(self)] = twin = restore(*arguments, copying.deepcopy(grad, memo))
        if state:
            twin.__dict__.update(copying.deepcopy(state, memo))
        return twin

    # Other array libraries

    __array_ufunc__: Callable[..., Any] = numpy_functions.array_ufunc
    __array_function__: Callable[..., Any] = numpy_functions.array_function
    __pandas_priority__ = 5000  # so that `series * tensor` is ours to compute, and keeps its gradient

    def __array__(self: Any, dtype: Any = None, copy: builtins.bool | None = None) -> Any:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self: Any, **options: Any) -> Any:
        if options.pop("copy", None) is False:
            raise BufferError("a tensor is exported as a copy, since the importer could write to it")
        return self.asnumpy().__dlpack__(**{key: value for key, value in options.items() if value is not None})

    def __dlpack_device__(self: Any) -> Any:
        return self._peek().__dlpack_device__()

    def asnumpy(self: Any) -> Any:
        """A NumPy array with a copy of the values, free to be written to."""
        return self.numpy().copy()

    to_numpy = asnumpy  # the name that matplotlib looks for

    def tolist(self: Any) -> Any:
        """The values as nested lists of Python numbers."""
        return self.numpy().tolist()

    # Value and graph

    @property
    def data(self: Any) -> _core.Tensor:
        """The value without its gradient. Assigning to it, or into it, changes this tensor and records nothing."""
        return assignment.Data(self)

    @data.setter
    def data(self: Any, value: Any) -> None:
        assignment.set_data(self, value)

    def requires_grad_(self: Any, requires_grad: builtins.bool = True) -> _core.Tensor:
        """Set `requires_grad`, and return this tensor."""
        self.requires_grad = requires_grad
        return self

    set_data: Method = assignment.set_data
    detach = _method(casts.stop_gradient)
    copy = clone = casts.copy
    copy_ = fill_ = in_place("copy", lambda x, value: shapes.broadcast_to(casts.in_dtype(value, x.dtype), x.shape))
    zero_ = in_place("zeros_like", creation.zeros_like)
    clamp_ = in_place("clip", arithmetic.clip)
    normal_ = in_place("normal", lambda x, mean=0.0, std=1.0: random.normal(mean, std, x.shape, x.dtype))
    uniform_ = in_place("uniform", lambda x, low=0.0, high=1.0: random.uniform(low, high, x.shape, x.dtype))
    astype = to = casts.astype

    # Shape

    @property
    def T(self: Any) -> _core.Tensor:
        """This tensor with its axes reversed."""
        result = shapes.transpose(self)
        result._sliced = True
        return result

    @property
    def mT(self: Any) -> _core.Tensor:
        """This tensor with its last two axes exchanged."""
        return shapes.matrix_transpose(self)

    @property
    def nbytes(self: Any) -> builtins.int:
        """The size of the values in bytes."""
        return self.size * self.dtype.itemsize

    def numel(self: Any) -> builtins.int:
        """The number of elements, which is `size`."""
        return self.size

    def dim(self: Any) -> builtins.int:
        """The number of axes, which is `ndim`."""
        return self.ndim

    def reshape(self, *shape: Any) -> _core.Tensor:
        """The same values under another shape, as `reshape(2, -1)` or `reshape((2, -1))`."""
        return shapes.reshape(self, unpacked(shape))

    view = reshape

    def permute(self, *axes: Any) -> _core.Tensor:
        """This tensor with its axes in this order."""
        return shapes.transpose(self, unpacked(axes))

    def transpose(self: Any, *axes: Any) -> _core.Tensor:
        """This tensor with its axes in this order, or reversed. Two separate axes are exchanged, as in PyTorch."""
        if len(axes) == 2:
            return shapes.swapaxes(self, *axes)
        return shapes.transpose(self, unpacked(axes) if axes else None)

    def expand(self: Any, *shape: Any) -> _core.Tensor:
        """`broadcast_to`, where -1 keeps an axis as it is."""
        extents = wholes("expand", "the shape", unpacked(shape))
        own = (-1,) * (len(extents) - self.ndim) + self.shape
        return shapes.broadcast_to(self, [old if new == -1 else new for new, old in zip(extents, own, strict=False)])

    def split(self: Any, size: Any, axis: builtins.int = 0, *, dim: Any = None) -> tuple[_core.Tensor, ...]:
        """Pieces of this size, or of these sizes, as in MindSpore and PyTorch. (`mindgrad.split` counts pieces.)"""
        return joining.split_by_size(self, size, axis if dim is None else dim)

    def chunk(self: Any, chunks: builtins.int, axis: builtins.int = 0, *, dim: Any = None) -> tuple[_core.Tensor, ...]:
        """At most so many pieces, of one size but for the last."""
        axis = axis_of("chunk", axis if dim is None else dim, self.shape)
        if chunks < 1:
            raise ValueError(f"chunk: the number of chunks must be positive, not {chunks}")
        return joining.split_by_size(self, max(-(-self.shape[axis] // chunks), 1), axis)

    def masked_fill(self: Any, mask: Any, value: Any) -> _core.Tensor:
        """This tensor with `value` wherever `mask` holds."""
        return logic.where(mask, casts.in_dtype(value, self.dtype), self)

    def norm(self, *args: Any, **kwargs: Any) -> _core.Tensor:
        """`linalg.norm` of this tensor."""
        return linalg.norm(self, *args, **_respelled(kwargs))

    contiguous = casts.copy
    flatten = shapes.flatten
    ravel = shapes.ravel
    swapaxes = shapes.swapaxes
    broadcast_to = shapes.broadcast_to
    squeeze = _along(shapes.squeeze)
    expand_dims = unsqueeze = _along(shapes.expand_dims)
    unbind = _along(joining.unstack)
    flip = rearranging.flip
    roll = rearranging.roll
    tile = rearranging.tile
    repeat = rearranging.repeat
    diagonal = rearranging.diagonal
    tril = rearranging.tril
    triu = rearranging.triu
    take = slicing.take

    # Functions

    abs = _method(elementwise.abs)
    neg = _method(elementwise.negative)
    sign = _method(elementwise.sign)
    square = _method(elementwise.square)
    sqrt = _method(elementwise.sqrt)
    rsqrt = elementwise.rsqrt
    reciprocal = _method(elementwise.reciprocal)
    exp = _method(elementwise.exp)
    expm1 = _method(elementwise.expm1)
    log = _method(elementwise.log)
    log1p = _method(elementwise.log1p)
    sin = _method(elementwise.sin)
    cos = _method(elementwise.cos)
    tan = _method(elementwise.tan)
    tanh = _method(elementwise.tanh)
    erf = _method(elementwise.erf)
    floor = _method(elementwise.floor)
    ceil = _method(elementwise.ceil)
    round = elementwise.round
    relu = _method(activations.relu)
    sigmoid = _method(activations.sigmoid)
    softmax = _along(activations.softmax)
    log_softmax = _along(activations.log_softmax)
    add = _method(arithmetic.add)
    sub = _method(arithmetic.subtract)
    mul = _method(arithmetic.multiply)
    div = _method(arithmetic.divide)
    pow = arithmetic.power
    clip = clamp = arithmetic.clip
    eq = _method(logic.equal)
    ne = _method(logic.not_equal)
    matmul = mm = bmm = _method(products.matmul)
    dot = products.dot

    sum = _along(reductions.sum)
    mean = _along(reductions.mean)
    prod = _along(reductions.prod)
    max = _extreme(reductions.max, reductions.argmax)
    min = _extreme(reductions.min, reductions.argmin)
    amax = _along(reductions.max)
    amin = _along(reductions.min)
    argmax = _along(reductions.argmax)
    argmin = _along(reductions.argmin)
    var = _scatter(reductions.var)
    std = _scatter(reductions.std)
    logsumexp = _along(reductions.logsumexp)
    cumsum = _along(reductions.cumsum)
    cumprod = _along(reductions.cumprod)
    any = _along(reductions.any)
    all = _along(reductions.all)
    trace = reductions.trace
    argsort = _along(sorting.argsort)
    topk: Callable[..., Any] = _along(sorting.topk)

    half = _converter(dtypes.float16)
    float = _converter(dtypes.float32)
    double = _converter(dtypes.float64)
    int = _converter(dtypes.int32)
    long = _converter(dtypes.int64)
    bool = _converter(dtypes.bool_)


def install() -> None:
    """Copy the methods onto Tensor, and make a method of every other function whose first argument is a tensor."""
    for name, member in vars(TensorMethods).items():
        if name not in ("__module__", "__doc__", "__dict__", "__weakref__", "__annotations__", "__firstlineno__"):
            setattr(_core.Tensor, name, member)
    for module in (elementwise, arithmetic, logic, activations, reductions, products, rearranging, shapes, slicing):
        for name in module.__all__:
            if not hasattr(_core.Tensor, name) and name not in ("where", "meshgrid"):
                setattr(_core.Tensor, name, _method(getattr(module, name)))
