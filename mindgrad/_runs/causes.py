"""Says in words how an op made a NaN or an infinity, and gives the known cure."""

from __future__ import annotations

import math

from mindgrad._runs.elements import ELEMENTWISE
from mindgrad._runs.graph import Node
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.values import is_finite
from mindgrad._runs.wording import number

MASKED_CURE = (
    "The where hides the bad value going forward, but going backward its zero gradient meets it, and 0 · inf "
    "and 0 · NaN are NaN. Make the input safe before the op too: mg.where(ok, f(mg.where(ok, x, 1.0)), other)."
)
_LOG_CURES = {
    "softmax": "log(softmax(x)) underflows; mg.log_softmax(x) does not.",
    "sigmoid": "log(sigmoid(x)) underflows; write mg.log_sigmoid(x), or use a loss that takes logits.",
}
_DOMAINS = {
    "log1p": "above −1",
    "arcsin": "between −1 and 1",
    "arccos": "between −1 and 1",
    "arctanh": "strictly between −1 and 1",
    "arccosh": "above 1",
}
_SIGNS = {"div": " / ", "mul": " · ", "add": " + ", "sub": " − "}


def cause_and_cure(snapshot: Snapshot, node: Node, operands: list[float], made: float) -> tuple[str, str]:
    """`made` is one bad element of the node, and `operands` what gave it, where the op works element by element."""
    if node.is_leaf:
        what = "The seed" if node.origin is not None else snapshot.place(node.id)
        cause = f"{what} already held {number(made)} when it entered the graph"
        return cause, "Check the data, and the update that made it."
    if node.origin is not None:
        return _of_rule(snapshot, node, operands, made)
    deed, cure = _of_op(node, operands, made)
    return f"{snapshot.place(node.id)} {deed}", cure


def _of_op(node: Node, operands: list[float], made: float) -> tuple[str, str]:
    op, shown = node.op, [number(operand) for operand in operands]
    call = f": {op}({', '.join(shown)})" if shown else ""
    if any(not is_finite(node.graph.held(edge)) for edge in node.edges) and not _are_finite(operands):
        cure = "Mask with a large finite number, such as −1e9, or with mg.where; and leave no row wholly masked."
        return f"turned an infinite input into NaN{call}", cure
    match op, operands:
        case "log" | "log2" | "log10", [_]:
            cure = _LOG_CURES.get(node.graph[node.inputs[0]].op, "Keep the input positive: add a small ε, or clip it.")
            return f"took the {op} of {shown[0]}, which is {number(made)}", cure
        case _, [_] if op in _DOMAINS:
            return f"took the {op} of {shown[0]}, which is {number(made)}", f"Keep the input {_DOMAINS[op]}: clip it."
        case "sqrt", [_]:
            return f"took the square root of {shown[0]}", "Keep the input non-negative: mg.maximum(x, 0) + ε."
        case "div" | "floor_divide" | "mod" | "fmod", [_, 0]:
            return f"divided {shown[0]} by 0", "Add a small ε to the denominator."
        case "reciprocal" | "powi" | "pow", [0, *_]:
            return "divided 1 by 0", "Add a small ε to the denominator."
        case "pow", [_, _] if math.isnan(made):
            return f"raised {shown[0]} to the fractional power {shown[1]}", "Keep the base non-negative."
        case "mean", _ if not math.prod(node.graph.held(node.edges[0]).shape):
            return "took the mean of no elements", "Look for a mask or a slice that selects nothing."
    if math.isnan(made):
        return f"made NaN from finite inputs{call}", "Keep its inputs inside the op's domain."
    cure = "Scale the inputs down, lower the learning rate, or use a wider dtype."
    if op in ("exp", "expm1"):
        cure = "Subtract the maximum before exp, or use mg.softmax, mg.logsumexp or mg.softplus, which do."
    return f"overflowed {node.outputs[0].dtype}{call}", cure


def _are_finite(operands: list[float]) -> bool:
    return bool(operands) and all(map(math.isfinite, operands))


def _of_rule(snapshot: Snapshot, node: Node, operands: list[float], made: float) -> tuple[str, str]:
    assert node.origin is not None
    op, shown = snapshot.forward.ops[node.origin], [number(operand) for operand in operands]
    opening = f"The forward value of {snapshot.place(node.origin)} is fine, but"
    if node.op == "call":
        return f"{opening} its hook or custom rule returned {number(made)}", "Look in that function."
    sum_ = _SIGNS[node.op].join(shown) if node.op in _SIGNS and shown else f"{node.op}({', '.join(shown) or '…'})"
    cause = f"{opening} its rule computed {sum_} = {number(made)}"
    if op == "pow" and node.op == "log":
        return cause, "A power has no derivative by its exponent unless its base is positive."
    if 0 in operands and node.op in ("div", "reciprocal", "pow", "powi"):
        if op not in ELEMENTWISE:
            return cause, "Some op in it has an infinite slope here, as sqrt has at 0. Add a small ε to its input."
        where = "at ±1" if op in ("arcsin", "arccos", "arccosh", "arctanh") else "at 0"
        return cause, f"The slope of {op} is infinite {where}. Keep its input a small ε away."
    return cause, "The gradient grew too large: clip it, scale the loss down, or use a wider dtype."
