"""Why is it NaN? Traces a bad output or gradient back, element by element, to the op that made it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mindgrad._core import Tensor
from mindgrad._runs.graph import Edge, Node
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.values import Array, is_finite, whole
from mindgrad._runs.wording import number

ELEMENTWISE = frozenset(
    "neg abs sign square sqrt reciprocal exp log log1p expm1 sin cos tan tanh sigmoid softplus relu erf floor ceil "  # noqa: SIM905
    "rint add sub mul div pow powi maximum minimum where cast identity stop_gradient broadcast_to".split()
)
_REARRANGING = frozenset({"reshape", "transpose", "slice", "take", "split", "concatenate"})


class Blame(NamedTuple):
    chain: list[Node]  # from the node to blame to the bad result
    result: str
    cause: str
    cure: str
    inputs: list[float]  # the blamed op's operands at a bad element, where it works element by element


def blame(snapshot: Snapshot) -> Blame | None:
    forward = snapshot.forward
    starts = [(root, f"The output {snapshot.label(root[0])}") for root in snapshot.roots if forward.outputs[root[0]]]
    starts += [
        (snapshot.holders[id_, 0], f"The gradient of {snapshot.label(id_)}")
        for id_ in snapshot.taped
        if forward.ops[id_] == "input" and (id_, 0) in snapshot.holders
    ]
    for edge, what in starts:
        if not is_finite(snapshot.node(edge[0]).outputs[edge[1]]):
            return _trace(snapshot, edge, what)
    return None


def _trace(snapshot: Snapshot, edge: Edge, what: str) -> Blame:
    filled = snapshot.filled_from
    trail = [(snapshot.node(edge[0]), edge[1], _bad(snapshot.node(edge[0]), edge[1]))]
    while True:
        node, port, mask = trail[-1]
        earlier = (filled[node.id], mask) if node.id in filled else _bad_input(node, port, mask)
        if earlier is None:
            break
        trail.append((snapshot.node(earlier[0][0]), earlier[0][1], earlier[1]))
    kinds = [_holds_nan(*link) for link in trail]
    # An infinity that was written on purpose, such as a mask, is harmless until some op turns it into NaN.
    if trail[-1][0].is_leaf and kinds[0] and not kinds[-1]:
        del trail[kinds.index(False) :]
    node, port, mask = trail[-1]
    inputs = _operands_at(node, mask)
    cause, cure = _explain(snapshot, node, inputs, kinds[len(trail) - 1])
    if _is_masked(snapshot, [link[0] for link in trail]):
        cure = (
            "The where hides the bad value going forward, but going backward its zero gradient meets it, and 0 · inf "
            "and 0 · NaN are NaN. Make the input safe before the op too: "
            "mg.where(ok, f(mg.where(ok, x, 1.0)), other)."
        )
    return Blame(
        [link[0] for link in reversed(trail)], f"{what} holds {'NaN' if kinds[0] else 'inf'}", cause, cure, inputs
    )


def _bad(node: Node, port: int) -> Array | None:
    array = whole(node.outputs[port])
    return None if array is None else np.asarray(~np.isfinite(array))


def _holds_nan(node: Node, port: int, mask: Array | None) -> bool:
    array = whole(node.outputs[port])
    return array is None or mask is None or bool(np.isnan(array[mask]).any())


def _bad_input(node: Node, port: int, mask: Array | None) -> tuple[Edge, Array | None] | None:
    """The input that the bad elements in `mask` came from, and its own elements that matter."""
    found = []
    for position, edge in enumerate(node.edges):
        if is_finite(node.graph.held(edge)):
            continue
        source = node.graph[edge[0]]
        bad = _bad(source, edge[1])
        if bad is not None and mask is not None:
            bad = np.asarray(bad & _read_by(node, port, position, mask, bad.shape))
            if not bad.any():
                continue
        found.append((not _holds_nan(source, edge[1], bad), position, edge, bad))
    return min(found, key=lambda item: item[:2])[2:] if found else None


def _read_by(node: Node, port: int, position: int, mask: Array, shape: tuple[int, ...]) -> Array:
    """Which elements of an input can have reached the output's elements in `mask`."""
    if node.op in ELEMENTWISE:
        condition = whole(node.graph.held(node.edges[0])) if node.op == "where" else None
        if condition is not None:
            mask = np.asarray(mask & (condition if position == 1 else ~condition))
        lead = mask.ndim - len(shape)
        spread = (*range(lead), *(lead + axis for axis, length in enumerate(shape) if length == 1))
        return np.reshape(mask.any(axis=spread), shape)
    signature = node.operation and node.operation.signature
    if node.op in _REARRANGING and signature:
        return _moved_to(node, port, position, mask, shape)
    return np.ones(shape, bool)


def _moved_to(node: Node, port: int, position: int, mask: Array, shape: tuple[int, ...]) -> Array:
    """Send element numbers through an op that only moves elements, and see which arrive at the bad places."""
    assert node.operation and node.operation.signature
    arrays = [whole(node.graph.held(edge)) for edge in node.edges]
    own, size = arrays[position], int(np.prod(shape))
    if own is None or any(array is None for array in arrays) or size >= 2 ** np.finfo(own.dtype).nmant:
        return np.ones(shape, bool)
    inputs = [np.zeros_like(array) if array.dtype.kind == "f" else array for array in arrays if array is not None]
    inputs[position] = np.arange(1, size + 1, dtype=own.dtype).reshape(shape)
    arrived = node.operation.signature.run([Tensor(array) for array in inputs])[port]._peek()[mask]
    return np.isin(inputs[position], arrived)


def _operands_at(node: Node, mask: Array | None) -> list[float]:
    arrays = [whole(node.graph.held(edge)) for edge in node.edges]
    if node.op not in ELEMENTWISE or mask is None or not mask.any() or any(array is None for array in arrays):
        return []
    return [float(np.broadcast_to(array, mask.shape)[mask][0]) for array in arrays if array is not None]


def _is_masked(snapshot: Snapshot, trail: list[Node]) -> bool:
    """Whether the trouble was made in a branch that a later `where` threw away."""
    forward, blamed = snapshot.forward, trail[-1]
    if trail[0].id in forward.ids:
        return False
    frontier = [blamed.id if blamed.origin is None else blamed.origin]
    for _ in range(4):
        frontier = [user for id_ in frontier for user in forward.users.get(id_, [])][:64]
        if any(forward.ops[user] == "where" for user in frontier):
            return True
    return False


def _explain(snapshot: Snapshot, node: Node, operands: list[float], nan: bool) -> tuple[str, str]:
    made, shown = "NaN" if nan else "inf", [number(operand) for operand in operands]
    if node.origin is not None and not node.is_leaf:
        return _explain_rule(snapshot, node, shown, made)
    if node.is_leaf:
        what = "The seed" if node.origin is not None else snapshot.place(node.id)
        return f"{what} already held {made} when it entered the graph", "Check the data, and the update that made it."
    place, op = snapshot.place(node.id), node.op
    first = operands[0] if operands else np.nan
    if any(not is_finite(node.graph.held(edge)) for edge in node.edges):
        return (
            f"{place} turned an infinite input into NaN" + (f": {op}({', '.join(shown)})" if shown else ""),
            "Mask with a large finite number, such as −1e9, or with mg.where; and leave no row wholly masked.",
        )
    if op in ("log", "log1p") and shown:
        feeder = node.graph[node.inputs[0]].op
        cure = {
            "softmax": "log(softmax(x)) underflows; mg.log_softmax(x) does not.",
            "sigmoid": "log(sigmoid(x)) underflows; write −mg.softplus(−x), or use a loss that takes logits.",
        }.get(feeder, "Keep the input positive: add a small ε, or clip it.")
        return f"{place} took the {op} of {shown[0]}, which is {'NaN' if nan else '−inf'}", cure
    if op == "sqrt" and shown:
        return f"{place} took the square root of {shown[0]}", "Keep the input non-negative: mg.maximum(x, 0) + ε."
    if (op == "div" and shown and operands[1] == 0) or (op in ("reciprocal", "powi", "pow") and first == 0):
        return f"{place} divided {shown[0] if op == 'div' else 1} by 0", "Add a small ε to the denominator."
    if op == "pow" and first < 0 and nan:
        return f"{place} raised {shown[0]} to the fractional power {shown[1]}", "Keep the base non-negative."
    call = f": {op}({', '.join(shown)})" if shown else ""
    if nan:
        return f"{place} made NaN from finite inputs{call}", "Keep its inputs inside the op's domain."
    cure = "Scale the inputs down, lower the learning rate, or use a wider dtype."
    if op in ("exp", "expm1"):
        cure = "Subtract the maximum before exp, or use mg.softmax, mg.logsumexp or mg.softplus, which do."
    return f"{place} overflowed {node.outputs[0].dtype}{call}", cure


def _explain_rule(snapshot: Snapshot, node: Node, shown: list[str], made: str) -> tuple[str, str]:
    assert node.origin is not None
    forward = snapshot.forward[node.origin]
    sign = {"div": " / ", "mul": " · ", "add": " + ", "sub": " − "}.get(node.op)
    sum_ = sign.join(shown) if sign and shown else f"{node.op}({', '.join(shown) or '…'})"
    cause = f"The forward value of {snapshot.place(forward.id)} is fine, but its rule computed {sum_} = {made}"
    if node.op == "call":
        return cause, "The hook or the custom rule returned it; look there."
    if "0" in shown and forward.op in ("sqrt", "pow", "log", "div", "reciprocal"):
        return cause, f"The slope of {forward.op} is infinite at 0. Keep its input away from 0 by a small ε."
    return cause, "The gradient grew too large: clip it, scale the loss down, or use a wider dtype."
