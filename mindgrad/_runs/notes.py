"""Turns the core's notes, one for each op that it observed, into a forward graph."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from mindgrad import _core
from mindgrad._core import Capture, Note, Signature, Tensor
from mindgrad._runs.graph import NO_TAGS, Edge, Graph, Operation, Scope
from mindgrad._runs.naming import Frames, name_nodes
from mindgrad._runs.sources import source_of_rule
from mindgrad._runs.values import Held, Summary
from mindgrad._runs.wording import shortened

_FLAGS = ("RECORDED", "NO_GRAD", "READ", "IN_BACKWARD", "ARGUMENT", "ADOPTED", "IMPLICIT")
_DRAWS = ("random_uniform", "random_normal")
_LOOSE_ENDS = 16


class Row(NamedTuple):
    """One note, as `NoteRow` in `_core.pyi` describes it."""

    id: int
    op: str
    signature: Signature | None
    inputs: tuple[Edge, ...]
    outputs: tuple[Any, ...]
    frames: Frames
    scope: _core.Scope | None
    name: str | None
    leaf: int | None
    flags: int
    error: str | None


def rows_of(notes: Sequence[Note]) -> list[Row]:
    """These notes and all that they depend on."""
    return list(map(Row._make, _core.read_notes(notes)))


def rows_of_capture(capture: Capture) -> list[Row]:
    """What the pass reached, and the loose ends that explain why some leaf got no gradient from it."""
    roots = [note for note, _ in capture.roots]
    rows, loose = rows_of(roots), capture.loose[-_LOOSE_ENDS:]

    def inputs_in(rows: list[Row]) -> set[object]:
        """Leaves that require a gradient, and the arguments of an outermost `grad`."""
        arguments = [("argument", row.id) for row in rows if row.flags & _core.ARGUMENT and not capture.parent_call]
        return {*(row.leaf for row in rows if row.leaf is not None), *arguments}

    reached = inputs_in(rows) if loose else set()
    strays = [note for note in loose if inputs_in(rows_of([note])) - reached]
    return rows_of(roots + strays) if strays else rows


def forward_graph(rows: list[Row], leaves: set[int], sites: Frames = ()) -> tuple[Graph, dict[int, int]]:
    """The graph, and the node of each note. `leaves` are notes at which the pass, run at `sites`, stopped."""
    arguments = [row for row in rows if row.flags & _core.ARGUMENT]
    draws = {row.id for row in rows if row.op in _DRAWS and row.signature is not None}
    if arguments or draws:
        rows = _as_inputs(rows, leaves, draws)
    ids = {row.id: id_ for id_, row in enumerate(rows)}
    graph, operations, scopes = Graph(), Operations(), _Scopes()
    graph.ops = [row.op for row in rows]
    graph.inputs = [tuple([(ids[note], port) for note, port in row.inputs]) for row in rows]
    kept = [row.outputs for row in rows]
    graph.outputs = [one if len(one) == 1 and type(one[0]) is Tensor else tuple(map(held_of, one)) for one in kept]
    graph.operations = [operations[row.signature] for row in rows]
    graph.origins = [None] * len(rows)
    graph.scopes = {id_: scopes.of(row.scope) for id_, row in enumerate(rows) if row.scope is not None}
    graph.names = {id_: row.name for id_, row in enumerate(rows) if row.name}
    graph.tags = {id_: _tags(row.flags) for id_, row in enumerate(rows) if row.flags}
    for id_ in graph.names:
        if rows[id_].leaf is not None:
            graph.tags[id_] = graph.tags.get(id_, NO_TAGS) | {"named"}
    for id_ in [id_ for id_, op in enumerate(graph.ops) if op in ("bprop", "backward_hook") and graph.inputs[id_]]:
        _unbox(graph, id_)
    graph.tags.update((ids[note], frozenset({"random"})) for note in draws if note in ids)
    name_nodes(graph, [row.frames for row in rows], [row.frames[0] for row in arguments if row.frames], sites)
    return graph, ids


def _as_inputs(rows: list[Row], leaves: set[int], draws: set[int]) -> list[Row]:
    """Two things read best as plain inputs: a random draw, and the identity in which `grad` wraps an argument."""
    by_id, used_before = {row.id: row for row in rows}, {note for row in rows for note, _ in row.inputs}
    changed = []
    for row in rows:
        passed = by_id[row.inputs[0][0]] if row.flags & _core.ARGUMENT and row.inputs else None
        if passed and (row.id in leaves or not passed.flags & _core.RECORDED):
            row = row._replace(op="input", signature=None, inputs=(), name=row.name or passed.name)
        elif row.id in draws:
            row = row._replace(op="input", signature=None, inputs=())
        changed.append(row)
    needed = {row.id for row in rows if row.id not in used_before} | leaves
    for row in reversed(changed):
        if row.id in needed:
            needed.update(note for note, _ in row.inputs)
    return [row for row in changed if row.id in needed]


def _unbox(graph: Graph, id_: int) -> None:
    """A custom rule is its node's first input. A run keeps its label, and never keeps the user's closure alive."""
    boxed = graph.inputs[id_][0][0]
    (box,) = graph.outputs[boxed]
    if isinstance(box, Tensor):
        graph.names[boxed], graph.outputs[boxed] = label_of_callable(box), (held_of(box),)
        cell = getattr(getattr(box.item(), "function", None), "__self__", None)
        if hasattr(cell, "construct"):
            graph.cells[id_] = weakref.ref(cell)


def held_of(value: Any, layout: Any = None) -> Held:
    """A tensor as it is; a summary for one that was not kept, or that boxes a user's callable."""
    if not isinstance(value, Tensor):
        return Summary(*(value or layout))
    return Summary(value.shape, value.dtype) if value.dtype.kind == "O" else value


def label_of_callable(box: Tensor | None) -> str:
    function = None if box is None else box.item()
    return str(getattr(function, "label", None) or getattr(function, "__name__", "hook"))


@cache
def _tags(flags: int) -> frozenset[str]:
    return frozenset(name.lower() for name in _FLAGS if flags & getattr(_core, name))


class Operations(dict[Signature | None, Operation | None]):
    """Makes the operation of each signature when it is first asked for."""

    def __missing__(self, signature: Signature | None) -> Operation | None:
        operation = None
        if signature is not None:
            op, values = signature.op, signature.attributes
            attributes = {key: shortened(str(value), 60) for key, value in zip(op.attributes, values, strict=False)}
            operation = Operation(op.tier, attributes, signature.hits, partial(_rules_of, op), signature)
        self[signature] = operation
        return operation


def _rules_of(op: _core.Op) -> dict[str, str]:
    return {input_: source_of_rule(rule) for input_, rule in op.__dict__.get("rules", {}).items() if rule}


class _Scopes(dict[int, Scope]):
    def of(self, scope: _core.Scope) -> Scope:
        if scope.id not in self:
            self[scope.id] = Scope(scope.name, scope.kind, self.of(scope.parent) if scope.parent else None)
        return self[scope.id]
