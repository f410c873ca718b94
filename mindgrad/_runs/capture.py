"""Turns what the core observed (notes, a captured backward pass, a tape) into a snapshot."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from mindgrad._core import Bprop, Capture, Note, Signature, Tape, Tensor
from mindgrad._runs import budget
from mindgrad._runs.graph import NO_TAGS, Edge, Graph, Node, Operation, Scope, body_of
from mindgrad._runs.naming import name_output
from mindgrad._runs.notes import Operations, forward_graph, held_of, label_of_callable, rows_of, rows_of_capture
from mindgrad._runs.reason import reason_for, with_fallbacks
from mindgrad._runs.refusals import Refusal
from mindgrad._runs.snapshot import Contribution, Optimized, Slot, Snapshot
from mindgrad._runs.values import Held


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
    forward, ids = forward_graph(rows_of([*notes, *([failure[0]] if failure else [])]), set())
    snapshot = Snapshot(forward, [(ids[note.id], 0) for note in notes], "")
    if failure:
        failed = ids[failure[0].id]
        forward.outputs[failed] = ()
        _stop_at(snapshot, failed, failure[1])
    else:
        snapshot.reason = with_fallbacks("Only the forward pass has run; backward() will complete this run", snapshot)
    return snapshot


def snapshot_of_refusal(notes: Sequence[Note], refusal: Refusal, message: str) -> Snapshot:
    forward, ids = forward_graph(rows_of([*notes, *(note for note, _ in refusal.operands)]), set())
    failed = forward.add(refusal.op, tuple((ids[note.id], port) for note, port in refusal.operands), ())
    del forward.op_ids  # naming has cached them
    if refusal.source:
        forward.sources[failed] = refusal.source
    snapshot = Snapshot(forward, [(ids[note.id], 0) for note in notes], "")
    _stop_at(snapshot, failed, message)
    return snapshot


def _stop_at(snapshot: Snapshot, failed: int, message: str) -> None:
    snapshot.error, snapshot.reason = (failed, message), f"The run stopped at {snapshot.place(failed)}."


def snapshot_of_capture(capture: Capture, previous: Bprop | None) -> Snapshot:
    """`previous` is the structure that a rebuild is explained against."""
    note_ids, structure = capture.note_ids, capture.bprop.structure
    leaves = {note_ids[position] for position in structure.leaves}
    forward, ids = forward_graph(rows_of_capture(capture), leaves, capture.sites)
    taped = [ids[note] for note in note_ids]
    roots = [(ids[note.id], port) for note, port in capture.roots]
    name_output(forward, roots[0][0], capture.sites)
    for id_ in (taped[position] for position in structure.hooked):
        forward.tags[id_] = forward.tags.get(id_, NO_TAGS) | {"hook"}
    snapshot = Snapshot(forward, roots, "", Graph(len(forward)), taped, ran_optimized=capture.optimized)

    tape, gradients = capture.bprop.tape, capture.bprop.gradients
    values = _values_of(capture, gradients)
    where = _add_slots(snapshot, capture, values)
    _add_instructions(snapshot.bprop, tape, values, where, taped, roots[0][0])
    _add_gradients(snapshot, capture, gradients, where)
    snapshot.optimize = partial(_optimize, tape, where)
    snapshot.reason = reason_for(capture, previous, snapshot)
    return snapshot


def _values_of(capture: Capture, gradients: dict[Edge, int]) -> list[Tensor | None]:
    """Those of the bprop tape that fit the budget, and its results, which the capture holds anyway."""
    values = capture.evaluate(budget.BUDGET)
    for target, result in zip(capture.bprop.targets, capture.results, strict=True):
        if target is not None and (target, 0) in gradients and values[gradients[target, 0]] is None:
            values[gradients[target, 0]] = result
    return values


def _add_slots(snapshot: Snapshot, capture: Capture, values: Sequence[Any]) -> dict[int, Edge]:
    """Gives each input of the bprop tape a node, and returns the nodes by the tape's value."""
    forward, bprop, taped, tape = snapshot.forward, snapshot.bprop, snapshot.taped, capture.bprop.tape
    layouts, where = tape.layouts, {}
    old_slots = capture.old_slots or [None] * len(tape.inputs)
    for value, (kind, position, port), old in zip(tape.inputs, capture.bprop.slots, old_slots, strict=True):
        held = (held_of(values[value], layouts[value]),)
        if kind == "seed":
            id_ = bprop.add("input", (), held, None, snapshot.roots[position][0])
            bprop.names[id_] = "seed"
        elif kind == "hook":
            id_ = bprop.add("slot", (), held, None, taped[position])
            bprop.names[id_] = label_of_callable(values[value])
        else:
            source = forward.inputs[taped[position]][port] if kind == "input" else (taped[position], port)
            id_ = bprop.add("slot", (), held, None, source[0])
            snapshot.slots.append(Slot(id_, source, None if old is None else held_of(old, layouts[value])))
            if source[0] in forward.names:
                bprop.names[id_] = forward.names[source[0]]
        where[value] = (id_, 0)
    return where


def _add_gradients(snapshot: Snapshot, capture: Capture, gradients: dict[Edge, int], where: dict[int, Edge]) -> None:
    """Ties each forward value to the bprop values that are its gradient, and the shares of it."""
    entry, forward, taped = capture.bprop, snapshot.forward, snapshot.taped
    snapshot.holders = {(taped[node], port): where[value] for (node, port), value in gradients.items()}
    snapshot.contributions = [
        Contribution(taped[node], port, where[value]) for node, port, value in entry.contributions
    ]
    forward.grads = {edge: snapshot.bprop.held(holder) for edge, holder in snapshot.holders.items()}
    for target, result, earlier in zip(entry.targets, capture.results, capture.earlier_grads, strict=True):
        if target is not None:
            if result is not None and (taped[target], 0) in forward.grads:
                forward.grads[taped[target], 0] = result
            if earlier is not None:
                snapshot.earlier[taped[target]] = earlier


def snapshot_of_body(node: Node) -> Snapshot | None:
    """The ops inside a `jit` or `recompute` node, run on its inputs."""
    if (tape := body_of(node)) is None:
        return None
    inputs = [node.graph.held(edge) for edge in node.edges]
    names = [node.graph.names.get(source) for source in node.inputs]
    return snapshot_of_tape(tape, inputs, names, f"These ops ran as one {node.op} node.")[0]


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
    named = dict(zip(tape.inputs, names, strict=False))
    for value in tape.inputs:
        if value in used:
            where[value] = (graph.add("input", (), (held_of(values[value], layouts[value]),)), 0)
            if name := named.get(value):
                graph.names[where[value][0]] = name
    _add_instructions(graph, tape, values, where, [], None)
    if parts:
        scopes = [Scope(part, "part", None) for part in parts]
        graph.scopes = {where[first][0]: scopes[origin] for _, _, first, origin in tape.instructions if origin >= 0}
    return Snapshot(graph, [where[value] for value in tape.outputs if value in where], reason), where


def _add_instructions(
    graph: Graph, tape: Tape, values: Sequence[Any], where: dict[int, Edge], taped: list[int], root: int | None
) -> None:
    layouts, constants, operations = tape.layouts, tape.constants, Operations()
    facts: dict[Signature, tuple[str, int, Operation | None]] = {}

    def constant(value: int, origin: int | None) -> Edge:
        where[value] = (graph.add("constant", (), (held_of(constants[value]),), None, origin), 0)
        if constants[value].dtype.kind == "O":
            graph.names[where[value][0]] = label_of_callable(constants[value])
        return where[value]

    # This loop runs for each op of the bprop tape, so it fills the columns itself.
    ops, edges, outputs, origins, count = graph.ops, graph.inputs, graph.outputs, graph.origins, len(taped)
    for signature, inputs, first, position in tape.instructions:
        fact = facts.get(signature)
        if fact is None:
            fact = facts[signature] = signature.op.name, len(signature.outputs), operations[signature]
        op, results, operation = fact
        origin = taped[position] if 0 <= position < count else root
        edges.append(tuple([where.get(value) or constant(value, origin) for value in inputs]))
        id_ = graph.first + len(ops)
        ops.append(op)
        graph.operations.append(operation)
        origins.append(origin)
        if results == 1 and values[first] is not None:
            outputs.append((values[first],))
            where[first] = (id_, 0)
        else:
            made = range(first, first + results)
            outputs.append(tuple(held_of(values[value], layouts[value]) for value in made))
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
