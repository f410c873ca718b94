"""Chooses the boxes and edges that show one level of a forward, bprop or optimised graph."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from mindgrad._draw.boxes import Box, Json, scene_of
from mindgrad._draw.levels import ROOT, Unit, detail_of, levels, title_of
from mindgrad._runs.flow import loop_profile
from mindgrad._runs.folds import Group, start_of, stop_of
from mindgrad._runs.formulas import Formulas
from mindgrad._runs.graph import NO_TAGS, Edge, Graph, Node
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.wording import brief, count, printable, shortened

_FLAT_BPROP_OPS = 9  # past this, each rule is one box
_MOST_LEAVES = 3  # beside one box
_MOST_IN_DETAIL = 60
_FEW_OPS = 8  # in so small a graph, a value that is used twice should be seen to fork
_NAME = 24


class _Part(NamedTuple):
    """A box, the nodes behind it, and which of the values that they read from outside the scene are drawn."""

    box: Box
    ids: Sequence[int]
    shows: Callable[[int, int], bool] = lambda source, user: True


def forward_scene(snapshot: Snapshot, key: str) -> Json:
    graph, plan = snapshot.forward, levels(snapshot)
    parts, frames = [], {}

    def is_outer(source: int, user: int) -> bool:
        weight = "named" in graph.tags.get(source, NO_TAGS) and user in graph.scopes
        return graph.ops[source] != "constant" and not weight and not _is_index(graph, source)

    for unit in plan.units(key):
        ids = plan.outline.ids(unit.item)
        if isinstance(unit.item, Group):
            part = _Part(_group_box(snapshot, unit, ids[-1]), ids, is_outer)
        else:
            part = _Part(_forward_box(graph[ids[0]]), ids)
        if unit.frame:
            part.box.frame = str(unit.frame.start)
            frames[part.box.frame] = {"title": printable(title_of(unit.frame))}
        parts.append(part)
    if key == ROOT:
        unused = [id_ for id_ in graph.ids if id_ not in plan.at][: 2 * _MOST_LEAVES]
        parts += [_Part(_forward_box(graph[id_]), [id_]) for id_ in unused]
    return _assemble(graph, parts, frames, _forward_box, lambda uses: uses > 3 or len(parts) > _FEW_OPS)


def backward_scene(snapshot: Snapshot, graph: Graph, key: str) -> Json:
    """The same level of the bprop graph, or of its optimised form: the ops that these units' rules made."""
    plan, namer = levels(snapshot), _Namer(snapshot, graph)
    made = _ops_by_position(snapshot, graph)
    units = [
        (unit, ids)
        for unit in reversed(plan.units(key))
        if (ids := [id_ for at in range(start_of(unit.item), stop_of(unit.item)) for id_ in made.get(at, ())])
    ]
    raw = graph is snapshot.bprop
    loose_ops = sum(len(ids) for unit, ids in units if isinstance(unit.item, int))
    flat = loose_ops <= (_FLAT_BPROP_OPS if raw else 3 * _FLAT_BPROP_OPS)
    parts, frames = [], {}
    for unit, ids in units:
        origin = plan.outline.ids(unit.item)[0]
        if isinstance(unit.item, Group):
            box = _group_box(snapshot, unit, None)
            box.detail = count(len(ids), "op")
            box.extra.pop("spark", None)
            namer.show_outflow(box, plan.outline.ids(unit.item))
            parts.append(
                _Part(box, ids, lambda source, user: graph.ops[source - graph.first] not in ("slot", "constant"))
            )
        elif flat:
            frame = str(origin) if raw else None
            frames[str(origin)] = {"title": f"rule of {printable(snapshot.op_info(origin))}", "node": origin}
            parts += [_Part(namer.box(graph[id_], frame), [id_]) for id_ in ids]
        else:
            extra = {"span": [unit.item, unit.item + 1], "selects": origin} | (
                {"opens": f"rule:{origin}"} if raw else {}
            )
            box = Box("rule", ids[-1], printable(snapshot.op_info(origin)), count(len(ids), "op"), extra=extra)
            namer.show_outflow(box, [origin])
            parts.append(_Part(box, ids, lambda source, user: graph.ops[source - graph.first] != "constant"))
    if not parts and key == ROOT:
        parts = [_Part(namer.box(node), [node.id]) for node in graph.nodes[:_MOST_LEAVES] if node.op == "input"]
    return _assemble(graph, parts, frames, namer.box, lambda uses: True)


def detail_scene(snapshot: Snapshot, ids: Sequence[int]) -> Json:
    """Raw bprop ops, one box each: those of one rule, or those that one optimised step stands for."""
    graph, namer = snapshot.bprop, _Namer(snapshot, snapshot.bprop)
    parts = [_Part(namer.box(graph[id_]), [id_]) for id_ in ids[:_MOST_IN_DETAIL] if not graph[id_].is_leaf]
    if rest := ids[_MOST_IN_DETAIL:]:
        parts.append(_Part(Box("more", None, subtitle=f"{len(rest):,} more", numbers="none"), rest, lambda *_: False))
    return _assemble(graph, parts, {}, namer.box, lambda uses: uses > 2)


def _assemble(
    graph: Graph,
    parts: list[_Part],
    frames: dict[str, Json],
    box_of: Callable[[Node], Box],
    repeats: Callable[[int], bool],
) -> Json:
    """Adds the values that come from outside. One that many ops share is drawn again beside each, or dot would knot."""
    owner = {id_: index for index, part in enumerate(parts) for id_ in part.ids}
    inputs, first = graph.inputs, graph.first
    sources: list[dict[int, int]] = []
    for index, part in enumerate(parts):
        read = {source: id_ for id_ in part.ids for source, _ in inputs[id_ - first] if owner.get(source) != index}
        sources.append({source: id_ for source, id_ in read.items() if source in owner or part.shows(source, id_)})
    uses = Counter(source for read in sources for source in read)

    boxes: list[Box] = []
    edges: dict[tuple[int, int], None] = {}
    place: dict[int, int] = {}
    drawn: dict[object, int] = {}
    pending = []
    for index, (part, read) in enumerate(zip(parts, sources, strict=True)):
        outer = sorted((source for source in read if source not in owner), key=lambda source: graph[source].is_leaf)
        hidden = set(outer[_MOST_LEAVES - 1 :]) if len(outer) > _MOST_LEAVES else set()
        leaves = []
        for source in (source for source in read if source not in owner and source not in hidden):
            node = graph[source]
            repeated = node.is_leaf and repeats(uses[source]) and not (graph.first and node.op == "input")
            copy = (source, part.box.frame or index) if repeated else source
            if copy not in drawn:
                box = box_of(node)
                box.role = box.role if node.is_leaf else "port"
                box.extra.pop("opens", None)
                own = node.is_leaf and (node.op != "input" or "named" in node.tags) and (repeated or uses[source] == 1)
                box.frame = part.box.frame if own else None
                if not boxes and source == outer[0] and box.role in ("input", "port") and len(read) == 1:
                    box.extra["heads"] = True
                drawn[copy] = len(boxes)
                boxes.append(box)
            leaves.append(drawn[copy])
        if hidden:
            leaves.append(len(boxes))
            boxes.append(Box("more", None, subtitle=f"{len(hidden):,} more", numbers="none", frame=part.box.frame))
        place[index] = len(boxes)
        boxes.append(part.box)
        edges.update(dict.fromkeys((leaf, place[index]) for leaf in leaves))
        pending += [(owner[source], index) for source in read if source in owner]
    edges.update(dict.fromkeys((place[source], place[target]) for source, target in pending))
    return scene_of(boxes, list(edges), frames)


def _is_index(graph: Graph, id_: int) -> bool:
    return graph.ops[id_] == "input" and id_ not in graph.names and graph.outputs[id_][0].dtype.kind != "f"


def _shape_of(node: Node) -> str:
    if len(node.outputs) != 1:
        return f"{len(node.outputs)} outputs" if node.outputs else ""
    return "×".join(map(str, node.shape)) if len(node.shape) != 1 else f"({node.shape[0]},)"


def _forward_box(node: Node) -> Box:
    name = printable(shortened(node.name or "", _NAME))
    if node.is_leaf and node.dtype.kind == "O":
        return Box("constant", node.id, name, numbers="none")
    if node.op == "constant":
        return Box("constant", node.id, name, shape=_shape_of(node) if node.shape and node.dtype.kind == "f" else "")
    numbers = "pair" if "recorded" in node.tags or not node.is_leaf else "inline"
    subtitle = "" if node.is_leaf and name else printable(shortened(node.op, _NAME))
    box = Box("input" if node.is_leaf else "op", node.id, name, subtitle, numbers=numbers, shape=_shape_of(node))
    marks = [
        word for tag, word in (("hook", "hook"), ("no_grad", "no_grad"), ("implicit", "implicit")) if tag in node.tags
    ]
    box.detail = " · ".join(marks + ["custom bprop"] * (node.op == "bprop"))
    return _with_body(box, node)


def _with_body(box: Box, node: Node) -> Box:
    if node.operation and node.operation.signature and node.operation.tier == "tape":
        box.extra["opens"] = f"body:{node.id}"
    return box


def _group_box(snapshot: Snapshot, unit: Unit, last: int | None) -> Box:
    group = unit.item
    assert isinstance(group, Group)
    extra: Json = {"opens": f"level:{unit.key}" + ".0" * (group.kind == "loop"), "span": [group.start, group.stop]}
    box = Box(group.kind, last, printable(title_of(group)), detail=printable(detail_of(group, snapshot)), extra=extra)
    box.numbers = "none" if last is None else "pair"
    if last is not None:
        box.shape, box.subtitle = _shape_of(snapshot.forward[last]), ""
        profile = loop_profile(snapshot, group, 40) if group.kind == "loop" and len(group.items) >= 8 else None
        if profile:
            extra["spark"] = _spark(profile.sizes)
    return box


def _spark(sizes: list[float]) -> list[float]:
    """Gradient sizes on a log scale, as heights from 0 to 1. Less than two decades does not fill the height."""
    logs = [min(max(math.log10(size), -320), 320) if size > 0 else -320 for size in sizes]
    middle, span = (max(logs) + min(logs)) / 2, max(max(logs) - min(logs), 2)
    return [round(0.5 + (log - middle) / span, 2) for log in logs]


def _ops_by_position(snapshot: Snapshot, graph: Graph) -> dict[int, list[int]]:
    at, made = levels(snapshot).at, dict[int, list[int]]()
    for origin, ids in graph.ops_by_origin.items():
        made.setdefault(at.get(origin, 0), []).extend(ids)
    return made


class _Namer:
    """Calls a bprop node after the gradient that it holds."""

    def __init__(self, snapshot: Snapshot, graph: Graph) -> None:
        self.snapshot, self.graph, self.formulas = snapshot, graph, Formulas(snapshot)

    def gradient(self, edge: Edge) -> str:
        return "∇" + printable(shortened(self.formulas.symbol(edge), _NAME - 8))

    def box(self, node: Node, frame: str | None = None) -> Box:
        members = self.graph.members.get(node.id, (node.id,))
        name = printable(shortened(node.name or "", _NAME - 6))
        if node.op == "constant":
            if name:
                return Box("constant", node.id, name, numbers="none")
            fixed = {"fixed": brief(node.outputs[0])} if not node.shape else {}
            return Box("constant", node.id, extra=fixed)
        if node.op == "slot":
            assert node.origin is not None
            if node.dtype.kind == "O":
                return Box("slot", node.id, name, numbers="none")
            origin = self.snapshot.forward[node.origin]
            if not name and origin.op != "constant":
                name = printable(shortened(self.formulas.symbol((origin.id, 0)), _NAME - 6))
            return Box("slot", node.id, name, shape=_shape_of(node) if node.dtype.kind == "f" else "")
        if node.op == "input":
            return Box("input", node.id, name, shape=_shape_of(node))
        holds = held_gradients(self.snapshot).get(members[-1])
        box = Box("op", node.id, self.gradient(holds) if holds else "", printable(node.op), frame=frame)
        box.shape = _shape_of(node)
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
        if leaving:
            _, _, target, share = min(leaving, key=lambda row: row[:2])
            whole = len(snapshot.shares[target]) == 1
            box.node, box.numbers = share.value[0], "below"
            box.caption = self.gradient(target) + ("" if whole else " +=")
            box.shape = _shape_of(snapshot.forward[target[0]])
        else:
            box.numbers = "none"


def held_gradients(snapshot: Snapshot) -> dict[int, Edge]:
    """The forward value whose gradient each bprop node is. Where `add` passed one along, a named value is preferred."""
    return snapshot.once(_held_gradients)


def _held_gradients(snapshot: Snapshot) -> dict[int, Edge]:
    names, held = snapshot.forward.names, dict[int, Edge]()
    for edge, (holder, _) in snapshot.holders.items():
        known = held.get(holder)
        if known is None or (edge[0] in names, edge) > (known[0] in names, known):
            held[holder] = edge
    return held
