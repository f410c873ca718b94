"""Why is it NaN? Traces a bad output or gradient back, element by element, to the op that made it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mindgrad._runs.capture import snapshot_of_body
from mindgrad._runs.causes import MASKED_CURE, cause_and_cure
from mindgrad._runs.elements import ELEMENTWISE, read_by
from mindgrad._runs.graph import Edge, Node
from mindgrad._runs.snapshot import Blame, Snapshot
from mindgrad._runs.values import Array, is_finite, whole

_NEAR = 4  # ops from a bad value to a `where` that may have hidden it


class _Link(NamedTuple):
    """The bad elements of one output that matter to the result. `mask` is None for a value that was not kept."""

    node: Node
    port: int
    mask: Array | None

    @property
    def sample(self) -> float:
        """One of those elements: a NaN if there is any, or if that cannot be told."""
        array = whole(self.node.outputs[self.port])
        if array is None or self.mask is None or not self.mask.any():
            return math.nan
        bad = array[self.mask]
        return math.nan if np.isnan(bad).any() else float(bad[0])


def blame(snapshot: Snapshot) -> Blame | None:
    if snapshot.blamed:
        return snapshot.blamed
    forward = snapshot.forward
    for root in snapshot.roots:
        if forward.outputs[root[0]] and not is_finite(forward.held(root)):
            return _trace(snapshot, root, f"The output {snapshot.label(root[0])}")
    for id_ in snapshot.taped:
        holder = snapshot.holders.get((id_, 0)) if forward.ops[id_] == "input" else None
        if holder and not is_finite(snapshot.bprop.held(holder)):
            return _trace(snapshot, holder, f"The gradient of {snapshot.label(id_)}")
    return None


def _trace(snapshot: Snapshot, edge: Edge, what: str) -> Blame:
    trail = [_all_bad(snapshot.node(edge[0]), edge[1])]
    while earlier := _link_before(snapshot, trail[-1]):
        trail.append(earlier)
    nans = [math.isnan(link.sample) for link in trail]
    # An infinity that was written on purpose, such as a mask, is harmless until some op turns it into NaN.
    if trail[-1].node.is_leaf and nans[0] and not nans[-1]:
        del trail[nans.index(False) :]
    culprit = trail[-1]
    cause, cure = cause_and_cure(snapshot, culprit.node, _operands_at(culprit), culprit.sample)
    if inner := _blame_inside(culprit.node):
        cause, cure = f"Inside {snapshot.place(culprit.node.id)}, {inner.cause}", inner.cure
    if edge[0] not in snapshot.forward.ids and _is_masked(snapshot, culprit.node):
        cure = MASKED_CURE
    chain = tuple(link.node.id for link in reversed(trail))
    return Blame(chain, f"{what} holds {'NaN' if nans[0] else 'inf'}", cause, cure)


def _all_bad(node: Node, port: int) -> _Link:
    array = whole(node.outputs[port])
    return _Link(node, port, None if array is None else np.asarray(~np.isfinite(array)))


def _link_before(snapshot: Snapshot, link: _Link) -> _Link | None:
    """The input that the link's elements came from. One that holds a NaN goes before one that holds an infinity."""
    node = link.node
    if node.id in snapshot.filled_from:
        source, port = snapshot.filled_from[node.id]
        return _Link(snapshot.forward[source], port, link.mask)
    found = []
    for position, (source, port) in enumerate(node.edges):
        if is_finite(node.graph.held((source, port))):
            continue
        earlier = _all_bad(node.graph[source], port)
        if earlier.mask is not None and link.mask is not None:
            mask = np.asarray(earlier.mask & read_by(node, link.port, position, link.mask))
            if not mask.any():
                continue
            earlier = earlier._replace(mask=mask)
        found.append(earlier)
    return min(found, key=lambda earlier: not math.isnan(earlier.sample), default=None)


def _operands_at(link: _Link) -> list[float]:
    """What an elementwise op read to make the link's sample."""
    node, mask, out = link.node, link.mask, whole(link.node.outputs[link.port])
    arrays = [whole(node.graph.held(edge)) for edge in node.edges]
    if node.op not in ELEMENTWISE or out is None or mask is None or not mask.any() or any(a is None for a in arrays):
        return []
    at = int(np.isnan(out[mask]).argmax())
    return [float(np.broadcast_to(array, mask.shape)[mask][at]) for array in arrays if array is not None]


def _blame_inside(node: Node) -> Blame | None:
    body = snapshot_of_body(node) if node.origin is None else None
    return blame(body) if body else None


def _is_masked(snapshot: Snapshot, culprit: Node) -> bool:
    """Whether the trouble was made in a branch that a later `where` threw away."""
    forward = snapshot.forward
    frontier = [culprit.id if culprit.origin is None else culprit.origin]
    for _ in range(_NEAR):
        frontier = [user for id_ in frontier for user in forward.users.get(id_, [])][:64]
        if any(forward.ops[user] == "where" for user in frontier):
            return True
    return False
