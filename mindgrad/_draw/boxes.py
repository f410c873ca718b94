"""Boxes, their sizes, and the scene that laying them out gives."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from mindgrad._draw.layout import BAND_TITLE, Layout, Point, Rectangle, Sketch, along, arrowhead, inside, lay_out

Json = dict[str, Any]

_MARGIN = 12
_PADDING = 16
_NUMBER = 50  # room for any number that `brief` gives
_ELEMENT = 36
_ONE_LINE, _LINE = 24, 14
SPARK_HEIGHT = 22


@dataclass
class Box:
    """`title` is bold, `subtitle` follows it, and `detail` has a line of its own. The numbers are those of `node`."""

    role: str  # "op", "input", "constant", "slot", "port", "more", "rule", "cell", "loop" or "stretch"
    node: int | None
    title: str = ""
    subtitle: str = ""
    detail: str = ""
    numbers: str = "inline"  # "inline" beside the title, "pair" of value and gradient below it, "below" or "none"
    caption: str = ""  # names the number when it is "below"
    shape: str = ""
    frame: str | None = None
    elements: int = 1  # that each number spells out
    extra: Json = field(default_factory=dict)

    @property
    def stacked(self) -> bool:
        """Whether the gradient goes under the value, as two vectors are too wide for one line."""
        return self.numbers == "pair" and self.elements > 1

    @property
    def size(self) -> tuple[int, int]:
        head = (
            text_width(self.title, 12, bold=True)
            + text_width(self.subtitle, 12)
            + 5 * bool(self.title and self.subtitle)
        )
        head += 16 * ("opens" in self.extra)
        room = max(_NUMBER, _ELEMENT * self.elements)
        if self.numbers == "inline":
            head += room + 4 if head else room
        lines = [head]
        if self.detail:
            lines.append(text_width(self.detail, 11))
        if self.numbers == "pair":
            lines += [room + 10] * 2 if self.stacked else [2 * room + 10]
        if self.numbers == "below":
            lines.append(text_width(self.caption, 11) + room + 6)
        if self.role == "constant" and not self.title and "fixed" in self.extra:
            lines = [text_width(self.extra["fixed"], 11)]
        # Widths come in steps, so that boxes of nearly one width line up.
        width = -(-int(max(lines) + _PADDING) // 6) * 6
        return width, _ONE_LINE + _LINE * (len(lines) - 1) + SPARK_HEIGHT * ("spark" in self.extra)


@lru_cache(maxsize=4096)
def text_width(text: str, size: int, bold: bool = False) -> float:
    """An estimate for Helvetica and its likes, on the generous side."""

    def ems(character: str) -> float:
        if unicodedata.east_asian_width(character) in "WF" or character in "mwMW@%":
            return 1.0 if not character.isascii() else 0.92
        if character in "iljtf.,:;!|()[]'/ ·":
            return 0.31
        return 0.74 if character.isupper() or not character.isascii() else 0.38 if character == "r" else 0.57

    return sum(map(ems, text)) * size * (1.08 if bold else 1)


def scene_of(boxes: list[Box], edges: list[tuple[int, int]], frames: dict[str, Json]) -> Json:
    """Lay the boxes out. `frames` describes, by key, the bands that the boxes name."""
    if not boxes:
        return {"width": 0, "height": 0, "boxes": [], "edges": [], "frames": []}
    starts = [at for at, box in enumerate(boxes) if at == 0 or box.frame != boxes[at - 1].frame]
    bands = tuple((at, boxes[at].frame is not None) for at in starts) if any(box.frame for box in boxes) else ()
    sides = ("input", "constant", "slot", "port", "more")
    # The first box, or the seed, heads the spine although it is a leaf.
    weights = [1 if boxes[source].role in sides and "heads" not in boxes[source].extra else 8 for source, _ in edges]
    sketch = Sketch(
        tuple(box.size for box in boxes),
        tuple((*edge, weight) for edge, weight in zip(edges, weights, strict=True)),
        bands,
    )
    layout, labels, (left, top, width, height) = _arranged(
        sketch, tuple(int(text_width(box.shape, 11)) for box in boxes)
    )

    def placed(rectangle: Rectangle) -> Json:
        return {"x": rectangle[0] - left, "y": rectangle[1] - top, "w": rectangle[2], "h": rectangle[3]}

    def flat(points: list[Point]) -> list[float]:
        return [round(v, 1) for x, y in points for v in (x - left, y - top)]

    def described(box: Box, label: Rectangle | None) -> Json:
        texts = {
            key: text for key in ("title", "subtitle", "detail", "caption", "stacked") if (text := getattr(box, key))
        }
        shape = {"shape": {"text": box.shape, **placed(label)}} if label else {}
        return {"role": box.role, "node": box.node, "numbers": box.numbers, **texts, **shape, **box.extra}

    return {
        "width": width,
        "height": height,
        "boxes": [
            described(box, label) | placed(at) for box, at, label in zip(boxes, layout.boxes, labels, strict=True)
        ],
        "edges": [
            {"from": source, "to": target, "points": flat(points), "head": flat(arrowhead(points))}
            for (source, target), points in zip(edges, layout.edges, strict=True)
        ],
        "frames": [
            frames[key] | placed((left + 4, above - BAND_TITLE - 5, width - 8, below - above + BAND_TITLE + 19))
            for (at, _), (above, below) in zip(bands, layout.bands, strict=False)
            if (key := boxes[at].frame)
        ],
    }


@lru_cache(maxsize=512)
def _arranged(sketch: Sketch, label_widths: tuple[int, ...]) -> tuple[Layout, list[Rectangle | None], Rectangle]:
    """Each shape goes beside the edge that leaves its box, on the side where it is crossed least."""
    layout = lay_out(sketch)
    ink = [point for curve in layout.edges for point in along(curve)]
    labels: list[Rectangle | None] = []
    for (left, top, width, height), label in zip(layout.boxes, label_widths, strict=True):
        if not label:
            labels.append(None)
            continue
        middle, near = left + width / 2, [point for point in ink if top + height < point[1] < top + height + 16]
        near += [(x + dx, y + 6) for x, y, w, _ in filter(None, labels) for dx in range(0, int(w) + 1, 3)]
        starts = (
            middle + 6,
            middle - 6 - label,
            middle + 22,
            middle - 22 - label,
            left - label / 2,
            left + width - label / 2,
        )
        places = [(round(start), top + height + 2, label, 12) for start in starts]
        labels.append(min(places, key=lambda place: sum(inside(point, place, 1) for point in near)))
    every = [*layout.boxes, *filter(None, labels), *((x, y, 0, 0) for x, y in ink)]
    every += [(every[0][0], above - BAND_TITLE, 110, below - above + BAND_TITLE + 8) for above, below in layout.bands]
    left, top = round(min(box[0] for box in every)) - _MARGIN, round(min(box[1] for box in every)) - _MARGIN
    right, bottom = max(box[0] + box[2] for box in every), max(box[1] + box[3] for box in every)
    return layout, labels, (left, top, round(right) + _MARGIN - left, round(bottom) + _MARGIN - top)
