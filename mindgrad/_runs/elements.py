"""Which elements of an op's input can have reached given elements of its output."""

from __future__ import annotations

import math

import numpy as np

from mindgrad._core import Signature, Tensor
from mindgrad._runs.graph import Node, signature_of
from mindgrad._runs.values import Array, whole

ELEMENTWISE = frozenset(
    {"identity", "stop_gradient", "cast", "broadcast_to", "where", "maximum", "minimum", "copysign"}
    | {"add", "sub", "mul", "div", "pow", "powi", "floor_divide", "mod", "fmod", "hypot", "logaddexp"}
    | {"neg", "abs", "sign", "square", "sqrt", "cbrt", "reciprocal", "floor", "ceil", "rint", "trunc"}
    | {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "erf", "sigmoid", "softplus", "relu"}
    | {"sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"}
    | {"sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"}
)
_REARRANGING = frozenset({"reshape", "transpose", "slice", "unslice", "take", "split", "concatenate"})
_REDUCING = frozenset({"sum", "mean", "prod", "max", "min"})
_ALONG_AXES = frozenset({"softmax", "log_softmax", "normalize", "cumsum"})


def read_by(node: Node, port: int, position: int, mask: Array) -> Array:
    """A mask of input number `position`, for a mask of output number `port`. Where it cannot be told, all of it."""
    shape, signature = node.graph.held(node.edges[position]).shape, signature_of(node)
    if node.op in ELEMENTWISE:
        return _any_to(mask & _chosen(node, position, node.outputs[0].shape), shape)
    if signature is None:
        return np.ones(shape, bool)
    if node.op == "matmul" and all(len(node.graph.held(edge).shape) > 1 for edge in node.edges):
        lines = mask.any(axis=-2 if position else -1, keepdims=True)  # the columns of the right, or the left's rows
        return _any_to(np.broadcast_to(lines, (*mask.shape[:-2], *shape[-2:])), shape)
    if node.op == "sum_to":
        return np.broadcast_to(mask, shape)
    if node.op in _REARRANGING:
        return _moved_to(node, signature, port, position, mask)
    if node.op in _REDUCING:
        axes = signature.attributes[0]
        kept = tuple(1 if axis in axes else length for axis, length in enumerate(shape))
        return np.broadcast_to(mask.reshape(kept), shape) & _chosen(node, position, kept)
    if node.op in _ALONG_AXES and mask.shape == shape:
        return np.broadcast_to(mask.any(axis=signature.attributes[0], keepdims=True), shape)
    return np.ones(shape, bool)


def _chosen(node: Node, position: int, shape: tuple[int, ...]) -> Array | bool:
    """Where an op that picks among its inputs picked this one. `shape` lines the output up with the input."""
    if node.op == "where" and (condition := whole(node.graph.held(node.edges[0]))) is not None:
        return condition if position == 1 else ~condition
    if node.op in ("maximum", "minimum", "max", "min"):
        own, out = whole(node.graph.held(node.edges[position])), whole(node.outputs[0])
        if own is not None and out is not None:
            return np.isnan(own) | (own == out.reshape(shape))
    return True


def _any_to(mask: Array, shape: tuple[int, ...]) -> Array:
    """Undoes a broadcast."""
    lead = np.ndim(mask) - len(shape)
    spread = (*range(lead), *(lead + axis for axis, length in enumerate(shape) if length == 1))
    return np.reshape(np.any(mask, axis=spread), shape)


def _moved_to(node: Node, signature: Signature, port: int, position: int, mask: Array) -> Array:
    """Sends element numbers through an op that only moves elements, and sees which arrive at the masked places."""
    arrays = [whole(node.graph.held(edge)) for edge in node.edges]
    own, shape = arrays[position], node.graph.held(node.edges[position]).shape
    if own is None or any(array is None for array in arrays) or math.prod(shape) >= 2 ** np.finfo(own.dtype).nmant:
        return np.ones(shape, bool)
    inputs = [np.zeros_like(array) if array.dtype.kind == "f" else array for array in arrays if array is not None]
    inputs[position] = np.arange(1, own.size + 1, dtype=own.dtype).reshape(shape)
    arrived = signature.run([Tensor(array) for array in inputs])[port]._peek()[mask]
    return np.isin(inputs[position], arrived)
