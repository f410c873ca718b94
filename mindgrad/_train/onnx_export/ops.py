"""Each op in ONNX's terms: a function of the graph, the op's first output's layout, its inputs and its attributes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from mindgrad._train.onnx_export.graph import Graph, Size, Value, onnx_type

Translation = Callable[..., "str | list[str]"]
_Translation = TypeVar("_Translation", bound=Translation)
TRANSLATIONS: dict[str, Translation] = {}


def translates(name: str) -> Callable[[_Translation], _Translation]:
    def register(function: _Translation) -> _Translation:
        TRANSLATIONS[name] = function
        return function

    return register


def _same(op: str) -> Translation:
    return lambda graph, out, *inputs: graph.node(op, *inputs)


def _logical(op: str) -> Translation:
    return lambda graph, out, *inputs: graph.node(op, *(graph.cast(x, bool) for x in inputs))


def _reduction(op: str) -> Translation:
    def reduce(graph: Graph, out: Value, x: Value, axis: Sequence[int], keepdims: bool) -> str:
        wide = graph.cast(x, np.int32 if out.dtype == bool else out.dtype)
        reduced = graph.node(op, wide, graph.sizes(axis), keepdims=int(keepdims), noop_with_empty_axes=1)
        return graph.cast(reduced, bool) if out.dtype == bool else reduced

    return reduce


def _arg(op: str) -> Translation:
    def position(graph: Graph, out: Value, x: Value, axis: int | None, keepdims: bool) -> str:
        flat = graph.node("Reshape", x, graph.sizes([-1])) if axis is None else x
        return graph.reshape(graph.node(op, flat, axis=axis or 0), out.shape)

    return position


def _formula(formula: Callable[..., str]) -> Translation:
    """`formula(node, constant, *inputs)`, where constants take the first input's dtype."""
    return lambda graph, out, *inputs: formula(graph.node, lambda c: graph.constant(c, inputs[0].dtype), *inputs)


_SAME = """add:Add sub:Sub mul:Mul div:Div pow:Pow neg:Neg abs:Abs sign:Sign sqrt:Sqrt reciprocal:Reciprocal exp:Exp
    log:Log sin:Sin cos:Cos tan:Tan tanh:Tanh sinh:Sinh cosh:Cosh arcsin:Asin arccos:Acos arctan:Atan arcsinh:Asinh
    arccosh:Acosh arctanh:Atanh erf:Erf floor:Floor ceil:Ceil rint:Round relu:Relu sigmoid:Sigmoid softplus:Softplus
    maximum:Max minimum:Min equal:Equal less:Less less_equal:LessOrEqual greater:Greater greater_equal:GreaterOrEqual
    isnan:IsNaN isinf:IsInf matmul:MatMul det:Det identity:Identity stop_gradient:Identity"""
TRANSLATIONS |= {ours: _same(theirs) for ours, theirs in (pair.split(":") for pair in _SAME.split())}
_SHORT: dict[str, Any] = {
    "logical_not": _logical("Not"),
    "logical_and": _logical("And"),
    "logical_or": _logical("Or"),
    "sum": _reduction("ReduceSum"),
    "mean": _reduction("ReduceMean"),
    "max": _reduction("ReduceMax"),
    "min": _reduction("ReduceMin"),
    "prod": _reduction("ReduceProd"),
    "argmax": _arg("ArgMax"),
    "argmin": _arg("ArgMin"),
    "square": _formula(lambda n, c, x: n("Mul", x, x)),
    "expm1": _formula(lambda n, c, x: n("Sub", n("Exp", x), c(1))),
    "log1p": _formula(lambda n, c, x: n("Log", n("Add", x, c(1)))),
    "exp2": _formula(lambda n, c, x: n("Pow", c(2), x)),
    "log2": _formula(lambda n, c, x: n("Div", n("Log", x), c(math.log(2)))),
    "log10": _formula(lambda n, c, x: n("Div", n("Log", x), c(math.log(10)))),
    "cbrt": _formula(lambda n, c, x: n("Mul", n("Sign", x), n("Pow", n("Abs", x), c(1 / 3)))),
    "trunc": _formula(lambda n, c, x: n("Mul", n("Sign", x), n("Floor", n("Abs", x)))),
    "hypot": _formula(lambda n, c, a, b: n("Sqrt", n("Add", n("Mul", a, a), n("Mul", b, b)))),
    "logaddexp": _formula(
        lambda n, c, a, b: n("Add", n("Max", a, b), n("Softplus", n("Neg", n("Abs", n("Sub", a, b)))))
    ),
    "not_equal": _formula(lambda n, c, a, b: n("Not", n("Equal", a, b))),
    "isfinite": _formula(lambda n, c, x: n("Equal", n("Sub", x, x), c(0))),
    "cast": lambda graph, out, x, dtype: graph.cast(x, out.dtype),
    "overwrite": lambda graph, out, x, value: value.name,
    "powi": lambda graph, out, x, n: graph.node("Pow", x, graph.constant(n, x.dtype)),
    "reshape": lambda graph, out, x, shape: graph.reshape(x, out.shape),
    "broadcast_to": lambda graph, out, x, shape: graph.node("Expand", x, graph.sizes(out.shape)),
    "transpose": lambda graph, out, x, axes: graph.node("Transpose", x, perm=axes) if axes else x.name,
    "concatenate": lambda graph, out, *rest: graph.node("Concat", *rest[:-1], axis=rest[-1]),
    "split": lambda graph, out, x, sizes, axis: graph.nodes_of(
        "Split", x, graph.sizes(sizes), outputs=len(sizes), axis=axis
    ),
    "take": lambda graph, out, x, indices, axis: graph.node("Gather", x, indices, axis=axis),
    "cumsum": lambda graph, out, x, axis: graph.node("CumSum", graph.cast(x, out.dtype), graph.constant(axis)),
    "softmax": lambda graph, out, x, axis: graph.node("Softmax", x, axis=axis),
    "log_softmax": lambda graph, out, x, axis: graph.node("LogSoftmax", x, axis=axis),
    "bprop": lambda graph, out, *rest: [x.name for x in rest[-1 - rest[-1] : -1]],
}
TRANSLATIONS |= _SHORT | {"backward_hook": _SHORT["bprop"]}


@translates("where")
def _where(graph: Graph, out: Value, condition: Value, a: Value, b: Value) -> str:
    dtype = np.int32 if out.dtype == bool else out.dtype
    chosen = graph.node("Where", graph.cast(condition, bool), graph.cast(a, dtype), graph.cast(b, dtype))
    return graph.cast(chosen, bool) if out.dtype == bool else chosen


@translates("floor_divide")
def _floor_divide(graph: Graph, out: Value, a: Value, b: Value) -> str:
    if out.dtype.kind == "f":
        return graph.node("Floor", graph.node("Div", a, b))
    return graph.node("Div", graph.node("Sub", a, graph.node("Mod", a, b)), b)


@translates("mod")
def _mod(graph: Graph, out: Value, a: Value, b: Value) -> str:
    return graph.node("Sub", a, graph.node("Mul", _floor_divide(graph, out, a, b), b))


@translates("argsort")
def _argsort(graph: Graph, out: Value, x: Value, axis: int, descending: bool) -> str:
    return graph.nodes_of("TopK", x, graph.sizes([x.shape[axis]]), outputs=2, axis=axis, largest=int(descending))[1]


@translates("sum_to")
def _sum_to(graph: Graph, out: Value, x: Value, shape: Any) -> str:
    padded = (1,) * (len(x.shape) - len(out.shape)) + out.shape
    axes = [axis for axis, (size, kept) in enumerate(zip(x.shape, padded, strict=True)) if size != kept]
    return graph.reshape(graph.node("ReduceSum", x, graph.sizes(axes), noop_with_empty_axes=1), out.shape)


def _positions(graph: Graph, start: Value, axis: int, size: Size, step: int) -> str:
    first = graph.node("Gather", start, graph.constant(axis))
    return graph.node("Add", first, graph.node("Mul", graph.count(size), graph.constant(step)))


def _scatter(graph: Graph, x: str, like: Value, indices: str, shape: Sequence[Size], axis: int) -> str:
    """Zeros of `shape`, with the slices of `x` along `axis` added at the flat `indices`."""
    order = [axis, *(other for other in range(len(shape)) if other != axis)]
    zeros = graph.zeros([shape[other] for other in order], like.dtype)
    rows = graph.node("Unsqueeze", indices, graph.sizes([1]))
    added = graph.node("ScatterND", zeros, rows, graph.node("Transpose", x, perm=order), reduction="add")
    return graph.node("Transpose", added, perm=np.argsort(order).tolist())


@translates("slice")
def _slice(graph: Graph, out: Value, x: Value, start: Value, size: Any, step: Any, shape: Any) -> str:
    result = x.name
    for axis, extent in enumerate(x.shape):
        if size[axis] != extent or step[axis] != 1:
            result = graph.node("Gather", result, _positions(graph, start, axis, size[axis], step[axis]), axis=axis)
    return graph.reshape(result, out.shape)


@translates("unslice")
def _unslice(graph: Graph, out: Value, x: Value, start: Value, size: Any, step: Any, shape: Any) -> str:
    result, grown = graph.reshape(x, size), list(size)
    for axis, extent in enumerate(out.shape):
        if size[axis] != extent or step[axis] != 1:
            grown[axis] = extent
            result = _scatter(graph, result, x, _positions(graph, start, axis, size[axis], step[axis]), grown, axis)
    return result


@translates("scatter_add")
def _scatter_add(graph: Graph, out: Value, x: Value, indices: Value, axis: int, size: Size) -> str:
    flat = graph.node("Reshape", x, graph.sizes([*out.shape[:axis], -1, *out.shape[axis + 1 :]]))
    return _scatter(graph, flat, x, graph.node("Reshape", indices, graph.sizes([-1])), out.shape, axis)


@translates("last_writers")
def _last_writers(graph: Graph, out: Value, positions: Value, size: Size) -> str:
    flat = graph.node("Reshape", positions, graph.sizes([-1]))
    first = graph.reshape(graph.sizes([size]), ())
    writers = graph.node(
        "Range", first, graph.node("Add", first, graph.node("Size", flat)), graph.constant(1, np.int64)
    )
    return graph.node("ScatterElements", graph.count(size), flat, writers, reduction="max")


@translates("normalize")
def _normalize(graph: Graph, out: Value, x: Value, eps: Value, axis: Sequence[int]) -> list[str]:
    mean = graph.node("ReduceMean", x, graph.sizes(axis))
    centred = graph.node("Sub", x, mean)
    variance = graph.node("ReduceMean", graph.node("Mul", centred, centred), graph.sizes(axis))
    scale = graph.node("Reciprocal", graph.node("Sqrt", graph.node("Add", variance, eps)))
    return [graph.node("Mul", centred, scale), mean, scale]


def _random(op: str) -> Translation:
    # The runtime draws its own numbers, so the key goes unused.
    return lambda graph, out, *_: graph.node(op, graph.zeros(out.shape, out.dtype), dtype=onnx_type(out.dtype))


TRANSLATIONS |= {"random_uniform": _random("RandomUniformLike"), "random_normal": _random("RandomNormalLike")}
