"""One HTML file that holds the explorer and, up to a limit, the answer to all that it can ask."""

from __future__ import annotations

import base64
import gzip
import html
import json
import math
from collections.abc import Iterator
from itertools import islice
from string import Template

from mindgrad._draw import assets
from mindgrad._draw.answers import Answers
from mindgrad._draw.boxes import Json
from mindgrad._draw.levels import ROOT
from mindgrad._draw.picture import picture_of
from mindgrad._draw.svg import svg_of

_MOST_ANSWERS = 10_000
_TAPE_ROWS = 3_000
_MOST_NODES = 400  # whose tensors can be inspected
_MOST_LEVELS = 24  # that can be coloured, or seen optimised
_MOST_SLICES = 16
_MOST_ELEMENTS = 400_000


def page_of(answers: Answers) -> str:
    found = answers.opening() | answers.gather(["tape:bprop:", "tape:optimized:"])
    answers.tape_rows = _TAPE_ROWS  # the search box reads the forward tape, and has no kernel to ask for the rest
    for key in _keys(answers):
        if key not in found and len(found) < _MOST_ANSWERS:
            found |= answers.gather([key])
    return Template((assets.STATIC / "page.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(found["run"]["title"]),
        styles=assets.styles(),
        script=assets.script("page.js"),
        picture=svg_of(picture_of(answers)),
        data=_packed(found),
    )


def stand_in(picture: str) -> str:
    """HTML that is invisible everywhere but in JupyterLab, under a widget whose kernel has gone.

    JupyterLab does not fall back on a widget's own picture when it reopens a notebook; it prints an error.
    """
    template = Template((assets.STATIC / "stand-in.html").read_text(encoding="utf-8"))
    return template.substitute(picture=base64.b64encode(picture.encode()).decode())


def _keys(answers: Answers) -> Iterator[str]:
    """All but "check" and "sweep", which run code."""
    snapshot = answers.snapshot
    yield from ("problems", "flow", "cost", "tape:forward:")
    yield from (f"card:{finding.node.id}" for finding in answers.findings)
    for key in islice(answers.level_keys(), _MOST_LEVELS):
        yield from (f"level:{key}", f"optimized:{key}", *(f"heat:{by}:{key}" for by in ("gradient", "bytes", "time")))
        yield from (box["opens"] for box in answers[f"optimized:{key}"]["boxes"] if "fused" in box.get("opens", ""))
    shown = [box["node"] for box in answers[f"level:{ROOT}"]["forward"]["boxes"] if box["node"] is not None]
    ids = list(
        islice(
            dict.fromkeys([*shown, *snapshot.forward.ids[:_MOST_NODES], *snapshot.bprop.ids[:_MOST_NODES]]), _MOST_NODES
        )
    )
    yield from (f"paths:{id_}" for id_ in (shown if len(snapshot.forward) > _MOST_NODES // 2 else snapshot.forward.ids))
    elements = 0
    for index in range(_MOST_SLICES):
        for id_ in ids:
            shape = next((held.shape for held in snapshot.node(id_).outputs), ())
            if index < max(1, math.prod(shape[:-2])) and elements < _MOST_ELEMENTS:
                elements += 2 * min(math.prod(shape[-2:]), 64 * 64)
                yield f"tensor:{id_}:{index}"
    yield from answers.for_stepping()
    yield from (f"card:{id_}" for id_ in snapshot.bprop.ids)


def _packed(found: Json) -> str:
    """Compressed, and in base64, where no name can close a tag."""
    text = json.dumps(found, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), 5, mtime=0)).decode()
