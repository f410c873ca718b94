"""What the box of a single node says."""

from __future__ import annotations

from typing import NamedTuple

from mindgrad._draw.boxes import Box
from mindgrad._runs.formulas import Formulas
from mindgrad._runs.graph import Edge, Graph, Node, body_of
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.wording import brief, printable, shortened

_NAME = 24
_MOST_ALIASES = 16
_MARKS = {"hook": "hook", "no_grad": "no_grad", "implicit": "implicit"}


class Role(NamedTuple):
    """A bprop value is the gradient of the forward value `edge`: all of it, one term of it, or the sum so far."""

    edge: Edge
    suffix: str = ""
    also: tuple[Edge, ...] = ()  # other named values whose whole gradient it is


def forward_box(snapshot: Snapshot, node: Node) -> Box:
    name = _short(node.name or "", _NAME)
    if node.is_leaf and node.dtype.kind == "O":
        return Box("constant", node.id, name, numbers="none")
    if node.op == "constant":
        return Box("constant", node.id, name, shape=shape_of(node) if node.dtype.kind == "f" else "")
    numbers = "pair" if "recorded" in node.tags else "inline"
    if node.is_leaf:
        subtitle = "" if name else "random" if "random" in node.tags else snapshot.op_info(node.id)
        box = Box("input", node.id, name, subtitle, numbers=numbers, shape=shape_of(node))
    else:
        subtitle = printable(shortened(snapshot.op_info(node.id), _NAME))
        if node.op == "powi" and node.operation:
            subtitle += f" (**{printable(node.operation.attributes.get('n', '?'))})"
        box = Box("op", node.id, name, subtitle, numbers=numbers, shape=shape_of(node))
    box.detail = " · ".join(
        [word for tag, word in _MARKS.items() if tag in node.tags] + ["custom rule"] * (node.op == "bprop")
    )
    return _with_body(box, node)


class BpropLabels:
    """Calls a bprop node after the gradient that it holds, and a slot after the value that fills it."""

    def __init__(self, snapshot: Snapshot, graph: Graph) -> None:
        self.snapshot, self.graph, self.formulas = snapshot, graph, Formulas(snapshot)

    def gradient(self, role: Role) -> str:
        names = dict.fromkeys(_short(self.formulas.symbol(edge), _NAME - 6) for edge in (role.edge, *role.also))
        return " = ".join(f"∇{name}" for name in names) + role.suffix

    def box(self, node: Node, frame: str | None = None) -> Box:
        members = self.graph.members.get(node.id, (node.id,))
        if node.is_leaf and node.dtype.kind == "O":
            name = node.name or "hook"
            return Box(node.op, node.id, _short(name, _NAME) if len(name) <= _NAME else "your rule", numbers="none")
        if node.op == "constant":
            return Box("constant", node.id, extra={} if node.shape else {"fixed": brief(node.outputs[0])})
        if node.op == "slot":
            source = self.snapshot.filled_from.get(members[0])
            unnamed = source is None or (self.snapshot.forward.ops[source[0]] == "constant" and not node.name)
            name = "" if unnamed or source is None else _short(self.formulas.symbol(source), _NAME - 6)
            return Box("slot", node.id, name, shape=shape_of(node) if node.dtype.kind == "f" else "")
        role = role_of(self.snapshot, members[-1])
        if node.op == "input":
            passed = f"= {self.gradient(role)}" if role and role.also else ""
            return Box("input", node.id, "seed", passed, shape=shape_of(node))
        box = Box(
            "op", node.id, self.gradient(role) if role else "", printable(node.op), shape=shape_of(node), frame=frame
        )
        if len(members) > 1:
            box.subtitle, box.extra["opens"] = f"{box.subtitle} · {len(members):,} ops", f"fused:{node.id}"
        return _with_body(box, node)

    def show_outflow(self, box: Box, origins: list[int]) -> None:
        """Put on a folded box the gradient that leaves it: towards earlier ops if any, else towards a leaf."""
        snapshot, inside = self.snapshot, set(origins)
        leaving = [
            (snapshot.forward.ops[target[0]] == "input", origin, target, share)
            for origin in origins[:64]
            for share in snapshot.rules.get(origin, [])
            if (target := snapshot.forward.inputs[origin][share.position])[0] not in inside
        ]
        if not leaving:
            box.numbers = "none"
            return
        _, _, target, share = min(leaving, key=lambda row: row[:2])
        whole = (box.role != "rule" or share == snapshot.shares[target][-1]) and target in snapshot.holders
        box.node, box.numbers = (snapshot.holders[target] if whole else share.value)[0], "below"
        box.caption = self.gradient(Role(target, "" if whole else " +="))
        box.shape = shape_of(snapshot.forward[target[0]])


def shape_of(node: Node) -> str:
    shape = node.outputs[0].shape if node.outputs else ()
    return "×".join(map(str, shape)) if len(shape) != 1 else f"({shape[0]},)"


def role_of(snapshot: Snapshot, id_: int) -> Role | None:
    forward, origin = snapshot.forward, snapshot.bprop[id_].origin
    assert origin is not None
    wholes, part, pending = list[Edge](), None, [origin]
    while pending and len(wholes) < _MOST_ALIASES:
        node = pending.pop()
        shares = snapshot.rules.get(node, [])[:_MOST_ALIASES]
        for share in shares:
            target = forward.inputs[node][share.position]
            if snapshot.holders.get(target, (None,))[0] == id_:
                wholes.append(target)
                pending.append(target[0])
            elif share.value[0] == id_:
                part = part or Role(target, " +=")
            elif node == origin and (snapshot.sum_after(share) or (None,))[0] == id_:
                part = Role(target, " so far")
    wholes += [(origin, 0)] * (snapshot.holders.get((origin, 0), (None,))[0] == id_)  # what a hook returned
    if not wholes:
        return part
    # `add` passes one value along as several gradients, and those of leaves are the ones that people look for.
    first, *others = sorted(wholes, key=lambda edge: (edge[0] in forward.names, edge), reverse=True)
    sought = [edge for edge in others if edge[0] in forward.names or forward.ops[edge[0]] == "input"]
    return Role(first, also=tuple(sorted(sought, key=lambda edge: forward.ops[edge[0]] != "input")[:2]))


def _with_body(box: Box, node: Node) -> Box:
    if body_of(node) is not None:
        box.extra["opens"] = f"body:{node.id}"
    return box


def _short(name: str, limit: int) -> str:
    """A parameter's long path loses its start, which the opened boxes tell anyway."""
    while len(name) > limit and "." in name.lstrip("…"):
        name = "…" + name.partition(".")[2]
    return printable(shortened(name, limit))
