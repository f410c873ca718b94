"""Convolution and pooling in ONNX's terms. ONNX has no ops for their gradients, so those are convolutions too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindgrad._train.onnx_export.graph import Graph, Value
from mindgrad._train.onnx_export.ops import translates

Pair = Sequence[int]


def _pads(padding: Sequence[int]) -> list[int]:
    top, bottom, left, right = padding
    return [top, left, bottom, right]


@translates("conv2d")
def _conv(
    graph: Graph, out: Value, x: Value, w: Value, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> str:
    return graph.node("Conv", x, w, strides=stride, pads=_pads(padding), dilations=dilation, group=groups)


def _cropped(graph: Graph, x: str, corner: Pair, out: Value) -> str:
    """The part of `x` that starts at `corner` and is as large as `out`, with zeros past the end of `x`."""
    size: Any = out.shape[2:]
    padded = graph.node("Pad", x, graph.sizes([0] * 6 + [corner[0] + size[0], corner[1] + size[1]]))
    ends = [corner[0] + size[0], corner[1] + size[1]]
    return graph.node("Slice", padded, graph.sizes(corner), graph.sizes(ends), graph.sizes([2, 3]))


@translates("conv2d_input_grad")
def _input_grad(
    graph: Graph, out: Value, g: Value, w: Value, stride: Pair, padding: Pair, dilation: Pair, groups: int, _: Any
) -> str:
    spread = graph.node("ConvTranspose", g, w, strides=stride, dilations=dilation, group=groups)
    return _cropped(graph, spread, _pads(padding)[:2], out)


@translates("conv2d_weight_grad")
def _weight_grad(
    graph: Graph, out: Value, g: Value, x: Value, stride: Pair, padding: Pair, dilation: Pair, groups: int, _: Any
) -> str:
    """With batch and channels swapped, the gradient slides over the input as a filter would."""

    def swapped(value: str) -> str:
        return graph.node("Transpose", value, perm=[1, 0, 2, 3])

    parts = [graph.nodes_of("Split", value, outputs=groups, axis=1, num_outputs=groups) for value in (x, g)]
    sums = [
        swapped(
            graph.node("Conv", swapped(image), swapped(grad), strides=dilation, dilations=stride, pads=_pads(padding))
        )
        for image, grad in zip(*parts, strict=True)
    ]
    return _cropped(graph, graph.node("Concat", *sums, axis=0), (0, 0), out)


@translates("max_pool2d")
def _max_pool(graph: Graph, out: Value, x: Value, window: Pair, stride: Pair, padding: Pair) -> list[str]:
    return graph.nodes_of("MaxPool", x, outputs=2, kernel_shape=window, strides=stride, pads=_pads(padding))


@translates("avg_pool2d")
def _avg_pool(graph: Graph, out: Value, x: Value, window: Pair, stride: Pair) -> str:
    return graph.node("AveragePool", x, kernel_shape=window, strides=stride)


@translates("avg_pool2d_grad")
def _avg_pool_grad(graph: Graph, out: Value, g: Value, window: Pair, stride: Pair, _: Any) -> str:
    channels: Any = out.shape[1]
    shares = graph.constant(np.full((channels, 1, *window), 1 / (window[0] * window[1])), g.dtype)
    return _cropped(graph, graph.node("ConvTranspose", g, shares, strides=stride, group=channels), (0, 0), out)
