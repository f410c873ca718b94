"""Asks Graphviz where boxes and edges go. Only sizes and wiring go in, so a layout outlives values and names."""

from __future__ import annotations

import json
import subprocess
import sys
import threading
from functools import lru_cache
from typing import Any, NamedTuple

import graphviz
import pygraphviz

Point = tuple[float, float]
Rectangle = tuple[float, float, float, float]  # left, top, width, height

_POINTS_PER_INCH = 72
_RANK_GAP, _NODE_GAP, _FRAME_MARGIN, _FRAME_TITLE = 22, 12, 6, 12
_LARGE = 150  # boxes and edges together; past this Graphviz runs in a process that can be killed
_SECONDS = 3.0
_WORKER = "import sys, pygraphviz as g; sys.stdout.buffer.write(g.AGraph(string=sys.stdin.read()).draw(prog='dot', format='json0'))"  # noqa: E501
_graphviz_lock = threading.Lock()  # it keeps global state


class Sketch(NamedTuple):
    sizes: tuple[tuple[int, int], ...]
    edges: tuple[tuple[int, int, int], ...]  # from, to, and how much it matters that the edge is straight
    frames: tuple[tuple[int, tuple[int, ...]], ...]  # the width of its title, and its boxes


class Layout(NamedTuple):
    boxes: list[Rectangle]
    edges: list[list[Point]]  # a start, then the three points of each cubic piece
    frames: list[Rectangle]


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
        graph_attr={"ranksep": inches(_RANK_GAP), "nodesep": inches(_NODE_GAP), "newrank": "true"},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"arrowhead": "none"},
    )
    spine = {box for source, target, weight in sketch.edges if weight > 1 for box in (source, target)}
    for box, (width, height) in enumerate(sketch.sizes):
        graph.node(str(box), width=inches(width), height=inches(height), group="spine" if box in spine else None)
    for index, (width, members) in enumerate(sketch.frames):
        room = f'<<table border="0" fixedsize="true" width="{width}" height="{_FRAME_TITLE - 4}"><tr><td></td></tr></table>>'
        with graph.subgraph(name=f"cluster_{index}") as frame:
            frame.attr(label=room, labeljust="l", margin=str(_FRAME_MARGIN))
            for box in members:
                frame.node(str(box))
    for index, (source, target, weight) in enumerate(sketch.edges):
        graph.edge(str(source), str(target), weight=str(weight), id=str(index))
    return graph.source


def _read(result: dict[str, Any], sketch: Sketch) -> Layout:
    def point(text: str) -> Point:
        x, y = text.split(",")
        return round(float(x), 1), round(top - float(y), 1)

    top = float(result["bb"].split(",")[3])
    objects = {item["name"]: item for item in result.get("objects", [])}
    boxes, frames = [], []
    for box, (width, height) in enumerate(sketch.sizes):
        x, y = point(objects[str(box)]["pos"])
        boxes.append((round(x - width / 2), round(y - height / 2), width, height))
    for index in range(len(sketch.frames)):
        left, low, right, high = map(float, objects[f"cluster_{index}"]["bb"].split(","))
        frames.append((round(left), round(top - high), round(right - left), round(high - low)))
    routes = {int(edge["id"]): [point(text) for text in edge["pos"].split()] for edge in result.get("edges", [])}
    return Layout([*boxes], _edges([*boxes], sketch, routes), [*frames])


def _edges(boxes: list[Rectangle], sketch: Sketch, routes: dict[int, list[Point]]) -> list[list[Point]]:
    """A plain S from box to box wherever nothing is in the way; Graphviz's route around the obstacles elsewhere."""
    arriving: dict[int, list[int]] = {}
    for index, (_, target, _) in enumerate(sketch.edges):
        arriving.setdefault(target, []).append(index)
    edges = []
    for index, (source, target, _) in enumerate(sketch.edges):
        (left, top, width, height), (to_left, to_top, to_width, _) = boxes[source], boxes[target]
        start = (left + width / 2, top + height)
        # Each edge lands as near below its start as the box allows, a little apart from its neighbours.
        order = sorted(
            arriving[target], key=lambda edge: boxes[sketch.edges[edge][0]][0] + boxes[sketch.edges[edge][0]][2] / 2
        )
        place, gap = order.index(index), min(12, to_width / (len(order) + 1))
        low, high = to_left + gap * (place + 1), to_left + to_width - gap * (len(order) - place)
        end = (round(min(max(start[0], low), high), 1), to_top)
        middle = (start[1] + end[1]) / 2
        curve = [start, (start[0], middle), (end[0], middle), end]
        others = [
            box for at, box in enumerate(boxes) if at not in (source, target) and start[1] - box[3] < box[1] < end[1]
        ]
        blocked = any(inside(point, box, 3) for point in along(curve) for box in others)
        edges.append(routes.get(index, curve) if blocked else curve)
    return edges


def _in_rows(sketch: Sketch) -> Layout:
    """The stand-in for when Graphviz fails or takes too long: each box one row below its latest input."""
    rows = [0] * len(sketch.sizes)
    for source, target, _ in sorted(sketch.edges, key=lambda edge: edge[1]):
        rows[target] = max(rows[target], rows[source] + 1)
    pitch, used = max(height for _, height in sketch.sizes) + _RANK_GAP, dict[int, int]()
    boxes: list[Rectangle] = []
    for row, (width, height) in zip(rows, sketch.sizes, strict=True):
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


def inside(point: Point, box: Rectangle, margin: float = 0) -> bool:
    return (
        box[0] - margin < point[0] < box[0] + box[2] + margin and box[1] - margin < point[1] < box[1] + box[3] + margin
    )
