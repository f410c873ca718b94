"""Freeing the batch axis: trace at three batch sizes, fit a line through two, and confirm it on the third."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mindgrad._train.onnx_export.graph import Graph, Rows

SIZES = (17, 19, 23)  # unlikely to equal another axis, which could make a traced op differ


class FollowsBatch(ValueError):
    def __init__(self, what: str) -> None:
        super().__init__(f"export: {what} depends on the batch size in a way that cannot be kept; use free_batch=False")


def _line(values: Sequence[float]) -> tuple[float, float] | None:
    slope = (values[1] - values[0]) / (SIZES[1] - SIZES[0])
    start = values[0] - slope * SIZES[0]
    return (slope, start) if np.isclose(slope * SIZES[2] + start, values[2], rtol=1e-6, atol=0) else None


def merged(what: str, versions: Sequence[Any]) -> Any:
    """A shape or attribute, given as it was at each batch size, with `Rows` for the numbers that differ."""
    first = versions[0]
    if all(version == first for version in versions):
        return first
    if all(isinstance(version, tuple) and len(version) == len(first) for version in versions):
        return tuple(merged(what, parts) for parts in zip(*versions, strict=True))
    line = _line(versions) if all(isinstance(version, int) for version in versions) else None
    if line is None or line[0] % 1:
        raise FollowsBatch(what)
    return Rows(int(line[0]), int(line[1]))


def merged_constant(graph: Graph, versions: Sequence[NDArray[Any]]) -> str:
    """A constant that may follow the batch size: a count to divide by, a blank state, or the offsets of rows."""
    first = versions[0]
    if all(version.shape == first.shape and version.tobytes() == first.tobytes() for version in versions):
        return graph.constant(first)
    shape = merged("a constant's shape", [version.shape for version in versions])
    rows = [version.reshape(len(version), -1) if version.ndim else version.reshape(1, 1) for version in versions]
    if all((version == version.flat[0]).all() for version in versions):
        value = _merged_number(graph, [float(version.flat[0]) for version in versions])
        return graph.node("Expand", graph.cast(graph.reshape(value, ()), first.dtype), graph.sizes(shape))
    if first.dtype.kind == "i" and all(version.shape == first.shape for version in versions):
        return graph.reshape(
            graph.sizes(merged("an index", [tuple(version.ravel().tolist()) for version in versions])), shape
        )
    start, step = rows[0][:1], rows[0][1:2] - rows[0][:1] if first.dtype != bool else None
    if step is not None and all(np.array_equal(each, start + step * np.arange(len(each))[:, None]) for each in rows):
        counts = graph.cast(graph.reshape(graph.count(shape[0]), (shape[0], 1)), first.dtype)
        return graph.reshape(
            graph.node("Add", graph.node("Mul", counts, graph.constant(step)), graph.constant(start)), shape
        )
    raise FollowsBatch(f"a constant of shape {first.shape}")


def _merged_number(graph: Graph, values: list[float]) -> str:
    if len(set(values)) == 1:
        return graph.constant(values[:1], np.float64)
    inverse = _line(values) is None and all(values)
    line = _line([1 / value for value in values] if inverse else values)
    if line is None:
        raise FollowsBatch(f"the number {values[0]:g}")
    scaled = graph.node("Mul", graph.cast(graph.batch, np.float64), graph.constant(line[0]))
    value = graph.node("Add", scaled, graph.constant(line[1]))
    return graph.node("Reciprocal", value) if inverse else value
