"""Runs both tapes of a snapshot again with some values or gradients changed. Users' code is never called."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mindgrad._core import Tensor
from mindgrad._runs.graph import Edge, Graph, Node, signature_of
from mindgrad._runs.snapshot import Contribution, Slot, Snapshot
from mindgrad._runs.values import Array, Held, Summary, whole
from mindgrad._runs.wording import count

_SWEEP_SECONDS = 0.5


def replay(snapshot: Snapshot, values: Mapping[Edge, Any], grads: Mapping[Edge, Any]) -> Snapshot:
    """Each change is a number, an array, or a function of the old array. What cannot be recomputed is not kept."""
    if not can_replay(snapshot):
        raise ValueError("what_if needs a live run that did not fail; one read from a file holds no kernels")
    for edge in grads:
        if edge not in snapshot.forward.grads:
            raise ValueError(f"what_if: {snapshot.label(edge[0])} has no gradient in this run to change")
    forward = _replay_forward(snapshot.forward, values)
    changed = {(slot.id, 0): forward[slot.source] for slot in snapshot.slots if slot.source in forward}
    totals, altered = _replay_backward(snapshot, changed, grads)
    what = count(len(values) + len(grads), "change")
    return replace(
        snapshot,
        forward=_with_values(snapshot.forward, forward, grads=snapshot.forward.grads | totals),
        bprop=_with_values(snapshot.bprop, changed),
        slots=[Slot(slot.id, slot.source, snapshot.bprop.held((slot.id, 0))) for slot in snapshot.slots],
        altered=snapshot.altered | altered,
        earlier={},
        blamed=None,
        reason=f"What if: both tapes were replayed with {what}, along the recorded branch. No variable changed.",
    )


def can_replay(snapshot: Snapshot) -> bool:
    operations = snapshot.forward.operations
    return snapshot.error is None and any(operation and operation.signature for operation in operations)


def apply_rule(snapshot: Snapshot, id_: int, upstream: Mapping[Edge, Held], changed: dict[Edge, Held]) -> list[Held]:
    """What a forward node's rule gives its inputs for other `upstream` gradients. New bprop values join `changed`."""
    given: dict[Edge, Held] = {}
    for edge, grad in upstream.items():
        holder = snapshot.holders[edge]
        # Two outputs that shared one gradient cannot be told apart in the ops that read it.
        given[holder] = grad if _same(given.get(holder, grad), grad) else _unknown(grad)
    bprop = snapshot.bprop
    for op in _ops_of_rule(snapshot, id_):
        edges = bprop.inputs[op - bprop.first]
        if not (given.keys().isdisjoint(edges) and changed.keys().isdisjoint(edges)):
            inputs = [given.get(edge, changed.get(edge, bprop.held(edge))) for edge in edges]
            for port, held in enumerate(_run(Node(bprop, op), inputs)):
                changed[op, port] = held
    shares = snapshot.rules.get(id_, [])
    return [given.get(share.value, changed.get(share.value, snapshot.given(share))) for share in shares]


class Sweep(NamedTuple):
    """The output against one element, and the tangent that the run's own gradient gives."""

    xs: list[float]
    ys: list[float]
    at: float
    value: float
    slope: float | None


def sweep_range(at: float) -> tuple[float, float]:
    reach = max(2.0, abs(at)) if abs(at) > 1e-2 or at == 0 else 4 * abs(at)
    return at - reach, at + reach


def sweep(snapshot: Snapshot, edge: Edge, element: int = 0, points: int = 65) -> Sweep:
    array, grad = whole(snapshot.forward.held(edge)), whole(snapshot.forward.grads.get(edge))
    if array is None or array.dtype.kind != "f" or not array.size or not can_replay(snapshot):
        raise ValueError(f"{snapshot.label(edge[0])} cannot be swept: that needs a kept float value in a live run")
    at, deadline = float(array.flat[element]), time.monotonic() + _SWEEP_SECONDS
    grid, curve = np.linspace(*sweep_range(at if np.isfinite(at) else 0.0), points), {}
    # Coarse points come first, so a model too slow for the whole grid still gets a curve from end to end.
    for index in sorted(range(points), key=lambda index: -(index & -index or points)):
        values = _replay_forward(snapshot.forward, {edge: with_element(array, element, grid[index])})
        curve[float(grid[index])] = output_of(snapshot, values)
        if time.monotonic() > deadline and len(curve) >= 5:
            break
    xs = sorted(curve)
    slope = None if grad is None else float(grad.flat[element])
    return Sweep(xs, [curve[x] for x in xs], at, output_of(snapshot, {}), slope)


def output_of(snapshot: Snapshot, values: Mapping[Edge, Held]) -> float:
    """The scalar that was differentiated: the outputs, weighted by their seeds."""
    total = 0.0
    for root in snapshot.roots:
        out, seed = whole(values.get(root, snapshot.forward.held(root))), whole(_seed(snapshot, root))
        with np.errstate(all="ignore"):
            total += np.nan if out is None else float(np.sum(out * (1 if seed is None else seed), dtype=np.float64))
    return total


def with_element(array: Array, element: int, value: float) -> Array:
    changed = array.copy()
    changed.flat[element] = value
    return changed


def _replay_forward(graph: Graph, changes: Mapping[Edge, Any]) -> dict[Edge, Held]:
    values: dict[Edge, Held] = {}
    targets = {id_ for id_, _ in changes}
    for id_ in range(min(targets, default=len(graph)), len(graph)):
        edges = graph.inputs[id_]
        if not values.keys().isdisjoint(edges):
            for port, held in enumerate(_run(Node(graph, id_), [values.get(edge, graph.held(edge)) for edge in edges])):
                values[id_, port] = held
        if id_ in targets:
            for edge in (edge for edge in changes if edge[0] == id_):
                values[edge] = _changed(values.get(edge, graph.held(edge)), changes[edge])
    return values


def _replay_backward(
    snapshot: Snapshot, changed: dict[Edge, Held], changes: Mapping[Edge, Any]
) -> tuple[dict[Edge, Held], dict[Contribution, Held]]:
    """Rule by rule, not op by op: `add` hands one bprop value to both inputs, and a change must reach only one."""
    forward, bprop = snapshot.forward, snapshot.bprop
    totals: dict[Edge, Held] = {}
    altered: dict[Contribution, Held] = {}
    for id_ in reversed(snapshot.taped):
        edges = [edge for port in range(len(forward.outputs[id_])) if (edge := (id_, port)) in snapshot.holders]
        for edge in edges:
            if any(share in altered for share in snapshot.shares.get(edge, ())):
                totals[edge] = _add_shares(snapshot, edge, altered, changed)
            if edge in changes:
                totals[edge] = _changed(totals.get(edge, forward.grads[edge]), changes[edge])
        upstream = {edge: totals.get(edge, forward.grads[edge]) for edge in edges}
        inputs = (edge for op in _ops_of_rule(snapshot, id_) for edge in bprop.inputs[op - bprop.first])
        if any(edge in totals for edge in edges) or any(edge in changed for edge in inputs):
            altered.update(zip(snapshot.rules.get(id_, []), apply_rule(snapshot, id_, upstream, changed), strict=True))
    return totals, altered


def _add_shares(snapshot: Snapshot, edge: Edge, altered: dict[Contribution, Held], changed: dict[Edge, Held]) -> Held:
    seed = _seed(snapshot, edge)
    parts = [*([] if seed is None else [seed]), *(altered.get(s, snapshot.given(s)) for s in snapshot.shares[edge])]
    sums = [parts[0]]
    for part in parts[1:]:
        a, b = whole(sums[-1]), whole(part)
        with np.errstate(all="ignore"):
            sums.append(_unknown(part) if a is None or b is None else _frozen(a + b))
    holder = snapshot.holders[edge]
    if "hook" in snapshot.forward[edge[0]].tags:
        changed[holder] = _unknown(sums[-1])
        return changed[holder]
    for total in reversed(sums[1:]):
        node = snapshot.bprop[holder[0]]
        if node.op != "add":
            break
        changed[holder], holder = total, node.edges[0]
    return sums[-1]


def _seed(snapshot: Snapshot, root: Edge) -> Held | None:
    seeds = snapshot.once(_seeds)
    return snapshot.bprop.held(seeds[root]) if root in seeds else None


def _seeds(snapshot: Snapshot) -> dict[Edge, Edge]:
    bprop = snapshot.bprop
    seeds = [(id_, 0) for id_, op in enumerate(bprop.ops, bprop.first) if op == "input"]
    return dict(zip([root for root in snapshot.roots if root in snapshot.holders], seeds, strict=False))


def _ops_of_rule(snapshot: Snapshot, id_: int) -> list[int]:
    """The bprop ops that compute the rule's results, without the sums that those results join."""
    key = ("ops of rule", id_)
    if key not in snapshot.derived:
        snapshot.derived[key] = _find_ops_of_rule(snapshot, id_)
    return snapshot.derived[key]


def _find_ops_of_rule(snapshot: Snapshot, id_: int) -> list[int]:
    bprop, found = snapshot.bprop, set()
    stops = {snapshot.holders.get((id_, port)) for port in range(len(snapshot.forward.outputs[id_]))}
    pending = [share.value for share in snapshot.rules.get(id_, [])]
    while pending:
        edge = pending.pop()
        node = bprop[edge[0]]
        if edge not in stops and node.id not in found and node.origin == id_ and not node.is_leaf:
            found.add(node.id)
            pending += node.edges
    return sorted(found)


def _run(node: Node, inputs: list[Held]) -> list[Held]:
    signature = signature_of(node)
    if signature and signature.op.pure and not any(isinstance(held, Summary) for held in inputs):
        try:
            return list(signature.run([held if isinstance(held, Tensor) else Tensor(held) for held in inputs]))
        except (IndexError, ValueError, np.linalg.LinAlgError):
            pass  # the changed value is outside what the op accepts, so it has no result to show
    return [_unknown(held) for held in node.outputs]


def _changed(held: Held, change: Any) -> Held:
    old = whole(held)
    if callable(change):
        if old is None:
            return _unknown(held)
        change = change(old)
    new = np.asarray(change._peek() if isinstance(change, Tensor) else change)
    try:
        with np.errstate(all="ignore"):
            return _frozen(np.broadcast_to(new, held.shape).astype(held.dtype))
    except (TypeError, ValueError):
        raise ValueError(f"what_if: {new.dtype} of shape {new.shape} cannot stand for a {held.shape} value") from None


def _frozen(value: Any) -> Array:
    array = np.array(value, order="C")
    array.flags.writeable = False
    return array


def _same(a: Held, b: Held) -> bool:
    if a is b:
        return True
    first, second = whole(a), whole(b)
    return first is not None and second is not None and np.array_equal(first, second, equal_nan=True)


def _unknown(held: Held) -> Summary:
    return Summary(held.shape, held.dtype)


def _with_values(graph: Graph, values: Mapping[Edge, Held], **columns: Any) -> Graph:
    outputs = list(graph.outputs)
    for (id_, port), held in values.items():
        row = outputs[id_ - graph.first]
        outputs[id_ - graph.first] = (*row[:port], held, *row[port + 1 :])
    return replace(graph, outputs=outputs, **columns)
