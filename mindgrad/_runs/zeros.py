"""Why is it zero? Follows a missing or zero gradient towards the output until it finds what stopped it."""

from __future__ import annotations

from collections import deque
from typing import Literal, NamedTuple

import numpy as np

from mindgrad._runs.graph import Node
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.values import rms, whole
from mindgrad._runs.wording import number

_TINY = 1e-3
_STEPPED = frozenset({"sign", "floor", "ceil", "rint"})
_CHOOSING = frozenset({"where", "maximum", "minimum", "max", "min", "max_pool2d", "slice", "take"})


class Why(NamedTuple):
    kind: Literal["cut", "unused", "dead", "saturated", "flat", "not asked"]
    node: int  # what stopped the gradient
    message: str


def why_zero(snapshot: Snapshot, id_: int) -> Why | None:
    if not len(snapshot.bprop):
        return None
    node = snapshot.forward[id_]
    size = _size(node)
    if size is None:
        missing = not any((id_, port) in node.graph.grads for port in range(len(node.outputs)))
        return _why_missing(snapshot, node) if missing else None
    return _why_small(snapshot, node, size) if size < _TINY else None


def saturated_share(node: Node) -> float:
    """The share of a tanh's or a sigmoid's outputs at which its slope is under a thousandth of its steepest."""
    out = whole(node.outputs[0]) if node.op in ("tanh", "sigmoid") and node.outputs else None
    if out is None or not out.size:
        return 0.0
    return float(np.mean((1 - out * out if node.op == "tanh" else 4 * out * (1 - out)) < _TINY))


def _size(node: Node) -> float | None:
    sizes = [rms(node.graph.grads.get((node.id, port))) for port in range(len(node.outputs))]
    return max((size for size in sizes if size is not None), default=None)


def _why_missing(snapshot: Snapshot, node: Node) -> Why:
    label, forward = snapshot.label(node.id), snapshot.forward
    if "recorded" not in node.tags:
        if node.is_leaf:
            return Why("not asked", node.id, f"{label} has no gradient because it does not require one.")
        if any("recorded" in forward[source].tags for source in node.inputs):
            return _blocked(snapshot, label, node)
        return Why("not asked", node.id, f"{label} has no gradient because none of its inputs requires one.")
    roots, read = {id_ for id_, _ in snapshot.roots}, None
    pending, seen, blockers = deque([node.id]), {node.id}, []
    while pending:
        current = forward[pending.popleft()]
        if current.id in roots:
            return Why("not asked", node.id, f"{label} reaches the output, but this call did not ask for its gradient.")
        if "read" in current.tags:
            read = read or current
        for user in forward.users.get(current.id, []):
            if user not in seen:
                seen.add(user)
                if "recorded" in forward[user].tags and not _is_closed_input(snapshot, forward[user], current.id):
                    pending.append(user)
                else:
                    blockers.append(forward[user])
    if blockers:
        return _blocked(snapshot, label, blockers[0])
    if read:
        message = (
            f"{label} gets no gradient: {snapshot.place(read.id)} was read with .item() or .numpy(), "
            "and a plain number carries no gradient back."
        )
        return Why("cut", read.id, message)
    return Why("unused", node.id, f"{label} gets no gradient because the output does not depend on it.")


def _is_closed_input(snapshot: Snapshot, user: Node, source: int) -> bool:
    """Whether the op passes gradients on, but not to this input, as `where` treats its condition."""
    shares = snapshot.rules.get(user.id)
    return bool(shares) and user.graph[source].outputs[0].dtype.kind != "f"


def _blocked(snapshot: Snapshot, label: str, blocker: Node) -> Why:
    place = snapshot.place(blocker.id)
    if blocker.op == "stop_gradient":
        return Why("cut", blocker.id, f"{label} gets no gradient: it is cut by detach (stop_gradient) at {place}.")
    if "no_grad" in blocker.tags:
        return Why("cut", blocker.id, f"{label} gets no gradient: {place} ran under no_grad.")
    return Why("cut", blocker.id, f"{label} gets no gradient: {place} is not differentiable.")


def _why_small(snapshot: Snapshot, node: Node, size: float) -> Why | None:
    subject = f"The gradient of {snapshot.label(node.id)} is {'0' if size == 0 else f'only {number(size)}'}"
    pending, seen = deque([node]), {node.id}
    while pending and len(seen) < 2000:
        current = pending.popleft()
        shares = [s for port in range(len(current.outputs)) for s in snapshot.shares.get((current.id, port), [])]
        if size == 0 and len(shares) > 1 and any(rms(snapshot.given(share)) for share in shares):
            return Why("flat", current.id, f"{subject}: the uses of {snapshot.place(current.id)} cancel exactly.")
        for user in (node.graph[share.node] for share in shares):
            if saturated_share(user) > 0.9:
                return Why("saturated", user.id, f"{subject}: {snapshot.place(user.id)} is saturated, so it is flat.")
            onward = _size(user) or 0.0
            if size == 0 and onward != 0:
                return _flat(snapshot, subject, user)
            if user.id not in seen and onward < _TINY:
                seen.add(user.id)
                pending.append(user)
    return Why("flat", node.id, f"{subject}: the seed is 0.") if size == 0 and not pending else None


def _flat(snapshot: Snapshot, subject: str, node: Node) -> Why:
    place = snapshot.place(node.id)
    if node.op == "relu":
        return Why("dead", node.id, f"{subject}: {place} is a dead ReLU. Its inputs are ≤ 0, where its slope is 0.")
    if node.op in _STEPPED:
        return Why("flat", node.id, f"{subject}: {place} is not differentiable; it is flat between its jumps.")
    if node.op in _CHOOSING:
        return Why("flat", node.id, f"{subject}: {place} did not choose it.")
    if node.op in ("mul", "matmul", "conv2d"):
        return Why("flat", node.id, f"{subject}: {place} multiplies it by zero.")
    if node.op in ("softmax", "log_softmax", "exp", "softplus"):
        return Why("saturated", node.id, f"{subject}: {place} is saturated, so it is flat.")
    return Why("flat", node.id, f"{subject}: the slope of {place} is 0 at this point.")
