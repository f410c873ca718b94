"""Turns what the core observed (notes, a captured backward pass, a tape) into a snapshot."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from mindgrad import _core
from mindgrad._core import Bprop, Capture, Note, Signature, Tape, Tensor
from mindgrad._runs.evaluate import values_of
from mindgrad._runs.graph import NO_TAGS, Edge, Graph, Operation, Scope
from mindgrad._runs.naming import Frames, name_nodes
from mindgrad._runs.reason import reason_for, with_fallbacks
from mindgrad._runs.snapshot import Contribution, Optimized, Slot, Snapshot
from mindgrad._runs.sources import source_of_rule
from mindgrad._runs.values import Held, Summary
from mindgrad._runs.wording import shortened

if TYPE_CHECKING:
    from mindgrad._core import NoteRow

_FLAGS = ("RECORDED", "NO_GRAD", "READ", "IN_BACKWARD", "ARGUMENT", "ADOPTED", "IMPLICIT")
_DRAWS = ("random_uniform", "random_normal")
_LOOSE_ENDS = 16


@contextmanager
def collector_paused() -> Iterator[None]:
    """A large run is a million small tuples and no cycles; collecting while they are made triples the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def snapshot_of_notes(notes: Sequence[Note], failure: tuple[Note, str] | None = None) -> Snapshot:
    """A forward pass that no backward pass has followed."""
    forward, ids = _forward_graph(_core.read_notes([*notes, *([failure[0]] if failure else [])]), set())
    snapshot = Snapshot(forward, [(ids[note.id], 0) for note in notes], "")
    if failure:
        failed = ids[failure[0].id]
        forward.outputs[failed] = ()
        snapshot.error, snapshot.reason = (failed, failure[1]), f"The run stopped at {snapshot.place(failed)}."
    else:
        snapshot.reason = with_fallbacks("Only the forward pass has run; backward() will complete this run", snapshot)
    return snapshot


def snapshot_of_capture(capture: Capture, previous: Bprop | None) -> Snapshot:
    """`previous` is the structure that a rebuild is explained against."""
    entry, note_ids = capture.bprop, capture.note_ids
    nodes = entry.structure.nodes
    leaves = {note for note, node in zip(note_ids, nodes, strict=True) if node[0] is None}
    forward, ids = _forward_graph(_rows_of(capture), leaves, capture.sites)
    taped = [ids[note] for note in note_ids]
    roots = [(ids[note.id], port) for note, port in capture.roots]
    snapshot = Snapshot(forward, roots, "", taped=taped, ran_optimized=capture.optimized)
    for id_, node in zip(taped, nodes, strict=True):
        if node[4]:
            forward.tags[id_] = forward.tags.get(id_, NO_TAGS) | {"hook"}

    tape, values = entry.tape, values_of(capture)
    bprop = snapshot.bprop = Graph(len(forward))
    layouts, where = tape.layouts, {}
    old_slots = capture.old_slots or [None] * len(tape.inputs)
    for value, (kind, position, port), old in zip(tape.inputs, entry.slots, old_slots, strict=True):
        held = (_held(values[value], layouts[value]),)
        if kind == "seed":
            id_ = bprop.add("input", (), held, None, roots[position][0])
            bprop.names[id_] = "seed"
        elif kind == "hook":
            id_ = bprop.add("slot", (), held, None, taped[position])
            bprop.names[id_] = _label_of_callable(values[value])
        else:
            source = forward.inputs[taped[position]][port] if kind == "input" else (taped[position], port)
            id_ = bprop.add("slot", (), held, None, source[0])
            snapshot.slots.append(Slot(id_, source, None if old is None else _held(old, layouts[value])))
            if source[0] in forward.names:
                bprop.names[id_] = forward.names[source[0]]
        where[value] = (id_, 0)
    _add_instructions(bprop, tape, values, where, taped, roots[0][0])

    snapshot.holders = {(taped[node], port): where[value] for (node, port), value in entry.gradients.items()}
    given = sorted(entry.contributions, key=lambda share: (-share[0], share[1]))  # the order in which the rules ran
    snapshot.contributions = [Contribution(taped[node], port, where[value]) for node, port, value in given]
    forward.grads = {edge: bprop.held(holder) for edge, holder in snapshot.holders.items()}
    for target, result, earlier in zip(entry.targets, capture.results, capture.earlier_grads, strict=True):
        if target is not None:
            if result is not None and (taped[target], 0) in forward.grads:
                forward.grads[taped[target], 0] = result
            if earlier is not None:
                snapshot.earlier[taped[target]] = earlier
    snapshot.optimize = partial(_optimize, tape, where)
    snapshot.reason = reason_for(capture, previous, snapshot)
    return snapshot


def snapshot_of_tape(
    tape: Tape, inputs: Sequence[Held], names: Sequence[str | None], reason: str, parts: Sequence[str] = ()
) -> tuple[Snapshot, dict[int, Edge]]:
    """Any tape, run on `inputs` and shown as a forward graph; and the node of each of its values.

    With `parts`, each instruction's origin names the one that it belongs to.
    """
    tensors = [held for held in inputs if isinstance(held, Tensor)]
    layouts, graph, where = tape.layouts, Graph(), {}
    values = tape.evaluate(tensors) if len(tensors) == len(tape.inputs) else [None] * len(layouts)
    used = {value for instruction in tape.instructions for value in instruction[1]}.union(tape.outputs)
    for value, name in zip(tape.inputs, [*names, *[None] * len(tape.inputs)], strict=False):
        if value in used:
            where[value] = (graph.add("input", (), (_held(values[value], layouts[value]),)), 0)
            graph.names.update({where[value][0]: name} if name else {})
    _add_instructions(graph, tape, values, where, [], None)
    if parts:
        scopes = [Scope(part, "part", None) for part in parts]
        graph.scopes = {where[first][0]: scopes[origin] for _, _, first, origin in tape.instructions if origin >= 0}
    return Snapshot(graph, [where[value] for value in tape.outputs if value in where], reason), where


def _rows_of(capture: Capture) -> list[NoteRow]:
    """What the pass reached, and the loose ends that explain why some leaf got no gradient from it."""
    roots = [note for note, _ in capture.roots]
    rows = _core.read_notes(roots)
    loose = capture.loose[-_LOOSE_ENDS:]

    def inputs_in(rows: list[NoteRow]) -> set[object]:
        """Leaves that require a gradient, and the arguments of an outermost `grad`."""
        arguments = [("argument", row[0]) for row in rows if row[9] & _core.ARGUMENT and not capture.parent_call]
        return {*(row[8] for row in rows if row[8] is not None), *arguments}

    reached = inputs_in(rows) if loose else set()
    strays = [note for note in loose if inputs_in(_core.read_notes([note])) - reached]
    return _core.read_notes(roots + strays) if strays else rows


def _forward_graph(rows: list[NoteRow], leaves: set[int], sites: Frames = ()) -> tuple[Graph, dict[int, int]]:
    """The graph, and the node of each note. `leaves` are notes at which the pass, run at `sites`, stopped."""
    transforms = [row[5][0] for row in rows if row[9] & _core.ARGUMENT and row[5]]
    draws = [row[0] for row in rows if row[1] in _DRAWS and row[2] is not None]
    if draws or any(row[9] & _core.ARGUMENT for row in rows):
        rows = _as_inputs(rows, leaves)
    ids = {row[0]: id_ for id_, row in enumerate(rows)}
    graph, operations, scopes = Graph(), _Operations(), _Scopes()
    graph.ops = [row[1] for row in rows]
    graph.inputs = [tuple([(ids[note], port) for note, port in row[3]]) for row in rows]
    kept: list[Any] = [row[4] for row in rows]
    graph.outputs = [held if len(held) == 1 and type(held[0]) is Tensor else tuple(map(_held, held)) for held in kept]
    graph.operations = [operations[row[2]] for row in rows]
    graph.origins = [None] * len(rows)
    graph.scopes = {id_: scopes.of(row[6]) for id_, row in enumerate(rows) if row[6] is not None}
    graph.names = {id_: row[7] for id_, row in enumerate(rows) if row[7]}
    graph.tags = {id_: _tags(row[9]) for id_, row in enumerate(rows) if row[9]}
    for id_ in graph.names:
        if rows[id_][8] is not None:
            graph.tags[id_] = graph.tags.get(id_, NO_TAGS) | {"named"}
    for id_ in [id_ for id_, op in enumerate(graph.ops) if op in ("bprop", "backward_hook") and graph.inputs[id_]]:
        _unbox(graph, id_)
    graph.tags.update((ids[note], frozenset({"random"})) for note in draws if note in ids)
    name_nodes(graph, [row[5] for row in rows], transforms, sites)
    return graph, ids


def _as_inputs(rows: list[NoteRow], leaves: set[int]) -> list[NoteRow]:
    """Two things read best as plain inputs: a random draw, and the identity in which `grad` wraps an argument."""
    by_id, used_before = {row[0]: row for row in rows}, {note for row in rows for note, _ in row[3]}
    changed = []
    for row in rows:
        if row[9] & _core.ARGUMENT and row[3] and (row[0] in leaves or not by_id[row[3][0][0]][9] & _core.RECORDED):
            passed = by_id[row[3][0][0]]
            row = (row[0], "input", None, (), *row[4:7], row[7] or passed[7], *row[8:])
        elif row[1] in _DRAWS and row[2] is not None:
            row = (row[0], "input", None, (), *row[4:])
        changed.append(row)
    needed = {row[0] for row in rows if row[0] not in used_before} | leaves
    for row in reversed(changed):
        if row[0] in needed:
            needed.update(note for note, _ in row[3])
    return [row for row in changed if row[0] in needed]


def _add_instructions(
    graph: Graph, tape: Tape, values: Sequence[Any], where: dict[int, Edge], taped: list[int], root: int | None
) -> None:
    layouts, constants, operations = tape.layouts, tape.constants, _Operations()
    facts: dict[Signature, tuple[str, int, Operation | None]] = {}

    def constant(value: int, origin: int | None) -> Edge:
        where[value] = (graph.add("constant", (), (_held(constants[value]),), None, origin), 0)
        if constants[value].dtype.kind == "O":
            graph.names[where[value][0]] = _label_of_callable(constants[value])
        return where[value]

    # This loop runs for each op of the bprop tape, so it fills the columns itself.
    ops, edges, outputs, origins, count = graph.ops, graph.inputs, graph.outputs, graph.origins, len(taped)
    for signature, inputs, first, position in tape.instructions:
        fact = facts.get(signature)
        if fact is None:
            fact = facts[signature] = signature.op.name, len(signature.outputs), operations[signature]
        origin = taped[position] if 0 <= position < count else root
        edges.append(tuple([where.get(value) or constant(value, origin) for value in inputs]))
        id_ = graph.first + len(ops)
        ops.append(fact[0])
        graph.operations.append(fact[2])
        origins.append(origin)
        if fact[1] == 1 and values[first] is not None:
            outputs.append((values[first],))
            where[first] = (id_, 0)
        else:
            made = range(first, first + fact[1])
            outputs.append(tuple(_held(values[value], layouts[value]) for value in made))
            where.update((value, (id_, port)) for port, value in enumerate(made))
    for value in constants:
        if value not in where:
            constant(value, root)


def _optimize(tape: Tape, where: dict[int, Edge], snapshot: Snapshot) -> Optimized:
    raw, plan = snapshot.bprop, tape.plan()
    graph, raw_ids = Graph(raw.ids.stop), raw.op_ids
    placed: dict[int, Edge] = {}

    def leaf(value: int) -> Edge:
        node = raw[where[value][0]]
        # An op's value that no step makes was folded into a constant.
        id_ = graph.add(node.op if node.is_leaf else "constant", (), (raw.held(where[value]),), None, node.origin)
        graph.members[id_] = (node.id,)
        if node.name:
            graph.names[id_] = node.name
        placed[value] = (id_, 0)
        return placed[value]

    for label, instructions, reads, makes in plan.steps:
        last = raw[raw_ids[instructions[-1]]]
        inputs = tuple(placed.get(value) or leaf(value) for value in reads)
        operation = last.operation if len(instructions) == 1 else None
        id_ = graph.add(label, inputs, tuple(raw.held(where[value]) for value in makes), operation, last.origin)
        graph.members[id_] = tuple(raw_ids[instruction] for instruction in instructions)
        placed.update((value, (id_, port)) for port, value in enumerate(makes))
    return Optimized(graph, {raw_ids[instruction]: name for instruction, name in plan.removed.items()})


def _unbox(graph: Graph, id_: int) -> None:
    """A custom rule is its node's first input. A run keeps its label, and never keeps the user's closure alive."""
    boxed = graph.inputs[id_][0][0]
    (box,) = graph.outputs[boxed]
    if isinstance(box, Tensor):
        graph.names[boxed], graph.outputs[boxed] = _label_of_callable(box), (_held(box),)
        cell = getattr(getattr(box.item(), "function", None), "__self__", None)
        if hasattr(cell, "construct"):
            graph.cells[id_] = weakref.ref(cell)


def _held(value: Any, layout: Any = None) -> Held:
    """A tensor as it is; a summary for one that was not kept, or that boxes a user's callable."""
    if not isinstance(value, Tensor):
        return Summary(*(value or layout))
    return Summary(value.shape, value.dtype) if value.dtype.kind == "O" else value


def _label_of_callable(box: Tensor | None) -> str:
    function = None if box is None else box.item()
    return str(getattr(function, "label", None) or getattr(function, "__name__", "hook"))


@cache
def _tags(flags: int) -> frozenset[str]:
    return frozenset(name.lower() for name in _FLAGS if flags & getattr(_core, name))


class _Operations(dict[Signature | None, Operation | None]):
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
