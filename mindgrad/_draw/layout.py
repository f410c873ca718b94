"""Asks Graphviz where boxes and edges go. Only sizes and wiring go in, so a layout outlives values and names."""

from __future__ import annotations

import json
import math
import subprocess
import sys
import threading
from bisect import bisect
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import graphviz
import pygraphviz

Point = tuple[float, float]
Rectangle = tuple[float, float, float, float]  # left, top, width, height

_POINTS_PER_INCH = 72
_RANK_GAP, _NODE_GAP = 22, 12
BAND_TITLE = 18  # room above the first row of a titled band
_LARGE = 150  # boxes and edges together; past this Graphviz runs in a process that can be killed
_SECONDS = 3.0
_WORKER = "import sys, pygraphviz as g; sys.stdout.buffer.write(g.AGraph(string=sys.stdin.read()).draw(prog='dot', format='json0'))"  # noqa: E501
_graphviz_lock = threading.Lock()  # it keeps global state


class Sketch(NamedTuple):
    sizes: tuple[tuple[int, int], ...]
    edges: tuple[tuple[int, int, int], ...]  # from, to (a later box), and how much it matters that the edge is straight
    bands: tuple[tuple[int, bool], ...] = ()  # where each starts among the boxes, and whether it has a title


class Layout(NamedTuple):
    boxes: list[Rectangle]
    edges: list[list[Point]]  # a start, then the three points of each cubic piece
    bands: list[tuple[float, float]]  # the top and the bottom of each, or none if they could not be kept apart


@lru_cache(maxsize=512)
def lay_out(sketch: Sketch) -> Layout:
    source = _dot_source(sketch)
    try:
        if len(sketch.sizes) + len(sketch.edges) > _LARGE:
            command = [sys.executable, "-c", _WORKER]
            output = subprocess.run(
                command, input=source.encode(), capture_output=True, timeout=_SECONDS, check=True
            ).stdout
        else:
            with _graphviz_lock:
                graph = pygraphviz.AGraph(string=source)
                output = graph.draw(prog="dot", format="json0")
                graph.close()
        return _read(json.loads(output), sketch)
    except (subprocess.SubprocessError, OSError, ValueError, KeyError):
        return _in_rows(sketch)


def _dot_source(sketch: Sketch) -> str:
    def inches(points: float) -> str:
        return f"{points / _POINTS_PER_INCH:.4f}"

    # No text goes in, so Graphviz needs no fonts and has nothing to warn about.
    graph = graphviz.Digraph(
        graph_attr={"ranksep": inches(_RANK_GAP), "nodesep": inches(_NODE_GAP)},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowhead": "none"},
    )
    spine = {box for source, target, weight in sketch.edges if weight > 1 for box in (source, target)}
    for box, (width, height) in enumerate(sketch.sizes):
        graph.node(str(box), width=inches(width), height=inches(height), group="spine" if box in spine else None)
    rows = _rows(sketch)
    for index, (source, target, weight) in enumerate(sketch.edges):
        length = rows[target] - rows[source] if sketch.bands else 1
        graph.edge(str(source), str(target), weight=str(weight), minlen=str(max(length, 1)), id=str(index))
    return graph.source


def _members(sketch: Sketch) -> list[range]:
    starts = [start for start, _ in sketch.bands] or [0]
    return [range(*ends) for ends in pairwise([*starts, len(sketch.sizes)])]


def _rows(sketch: Sketch) -> list[int]:
    """Each box as late as its readers in its band allow, and each band below the one before."""
    rows, top = [0] * len(sketch.sizes), 0
    for band in _members(sketch):
        heights = dict.fromkeys(band, 0)
        for source, target, _ in sorted(sketch.edges, reverse=True):
            if source in band and target in band:
                heights[source] = max(heights[source], heights[target] + 1)
        bottom = top + max(heights.values())
        rows[band.start : band.stop], top = [bottom - height for height in heights.values()], bottom + 1
    return rows


def _read(result: dict[str, Any], sketch: Sketch) -> Layout:
    def point(text: str) -> Point:
        x, y = text.split(",")
        return float(x), top - float(y)

    top = float(result["bb"].split(",")[3])
    centres = {int(item["name"]): point(item["pos"]) for item in result["objects"]}
    routes = {int(edge["id"]): [point(text) for text in edge["pos"].split()] for edge in result.get("edges", [])}
    boxes = [(centres[at][0] - w / 2, centres[at][1] - h / 2, w, h) for at, (w, h) in enumerate(sketch.sizes)]

    def extents(boxes: Sequence[Rectangle]) -> list[tuple[float, float]]:
        bands = [[boxes[at] for at in band] for band in _members(sketch)]
        return [(min(box[1] for box in band), max(box[1] + box[3] for box in band)) for band in bands]

    spans = extents(boxes)
    banded = bool(sketch.bands) and all(above[1] < below[0] for above, below in pairwise(spans))
    cuts = [
        span[0] - _RANK_GAP / 2 for span, (_, titled) in zip(spans, sketch.bands, strict=False) if titled and banded
    ]

    def lowered(y: float) -> float:
        return y + BAND_TITLE * bisect(cuts, y)

    placed: list[Rectangle] = [(round(x), round(lowered(y)), w, h) for x, y, w, h in boxes]
    routes = {index: [(x, lowered(y)) for x, y in route] for index, route in routes.items()}
    return Layout(placed, _edges(placed, sketch, routes), extents(placed) if banded else [])


def _edges(boxes: list[Rectangle], sketch: Sketch, routes: dict[int, list[Point]]) -> list[list[Point]]:
    """A plain S from box to box wherever nothing is in the way; Graphviz's route around the obstacles elsewhere."""
    arriving: dict[int, list[int]] = {}
    for index, (_, target, _) in enumerate(sketch.edges):
        arriving.setdefault(target, []).append(index)
    edges = []
    for index, (source, target, _) in enumerate(sketch.edges):
        (left, top, width, height), (to_left, to_top, to_width, _) = boxes[source], boxes[target]
        # An edge leaves from the side of its box that is towards its goal, if it cannot fall straight.
        toward = to_left + to_width / 2 - (left + width / 2)
        aside = 0 if abs(toward) < to_width / 2 - 12 else math.copysign(max(width / 2 - 22, 0) * 0.6, toward)
        start = (left + width / 2 + aside, top + height)
        # Each edge lands as near below its start as the box allows, a little apart from its neighbours.
        order = sorted(
            arriving[target], key=lambda edge: boxes[sketch.edges[edge][0]][0] + boxes[sketch.edges[edge][0]][2] / 2
        )
        place, gap = order.index(index), min(12, to_width / (len(order) + 1))
        low, high = to_left + gap * (place + 1), to_left + to_width - gap * (len(order) - place)
        end = (round(min(max(start[0], low), high), 1), to_top)
        bend = (end[1] - start[1]) * 0.6
        curve = [start, (start[0], start[1] + bend), (end[0], end[1] - bend), end]
        others = [
            box for at, box in enumerate(boxes) if at not in (source, target) and start[1] - box[3] < box[1] < end[1]
        ]
        blocked = any(inside(point, box, 3) for point in along(curve) for box in others)
        edges.append([start, *routes[index][1:]] if blocked and index in routes else curve)
    return edges


def _in_rows(sketch: Sketch) -> Layout:
    """The stand-in for when Graphviz fails or takes too long: the boxes of each row side by side."""
    pitch, used = max(height for _, height in sketch.sizes) + _RANK_GAP, dict[int, int]()
    boxes: list[Rectangle] = []
    for row, (width, height) in zip(_rows(sketch), sketch.sizes, strict=True):
        boxes.append((used.get(row, 0), row * pitch, width, height))
        used[row] = used.get(row, 0) + width + _NODE_GAP
    return Layout(boxes, _edges(boxes, sketch, {}), [])


def along(curve: list[Point], samples: int = 16) -> list[Point]:
    points = []
    for (ax, ay), (bx, by), (cx, cy), (dx, dy) in zip(curve[::3], curve[1::3], curve[2::3], curve[3::3], strict=False):
        for t in (sample / samples for sample in range(1, samples)):
            a, b, c, d = (1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3
            points.append((a * ax + b * bx + c * cx + d * dx, a * ay + b * by + c * cy + d * dy))
    return points


def arrowhead(curve: Sequence[Point]) -> list[Point]:
    """Its three points, along the direction in which the curve ends."""
    (before_x, before_y), (x, y) = curve[-2:]
    angle = math.atan2(y - before_y, x - before_x) if (x, y) != (before_x, before_y) else math.pi / 2
    cos, sin = math.cos(angle), math.sin(angle)
    return [
        (x - back * cos - side * sin, y - back * sin + side * cos) for back, side in ((4.5, 3), (0.5, 0), (4.5, -3))
    ]


def inside(point: Point, box: Rectangle, margin: float = 0) -> bool:
    return (
        box[0] - margin < point[0] < box[0] + box[2] + margin and box[1] - margin < point[1] < box[1] + box[3] + margin
    )
