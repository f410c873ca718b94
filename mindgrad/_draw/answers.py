"""The view model. The front end asks by key ("level:0", "card:7", "flow") and draws the JSON that comes back.

The same answers fill a live widget, an offline page and a static picture.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from mindgrad._draw import inspector, plots, reports, scenes
from mindgrad._draw.boxes import Json
from mindgrad._draw.cards import Cards, is_adjustable, json_number
from mindgrad._draw.levels import ROOT, levels, title_of
from mindgrad._runs import cost, what_if
from mindgrad._runs.compare import same
from mindgrad._runs.diagnose import Finding, diagnose
from mindgrad._runs.folds import Group
from mindgrad._runs.run import replacement
from mindgrad._runs.snapshot import Slot, Snapshot
from mindgrad._runs.values import nbytes, rms, whole
from mindgrad._runs.wording import NOT_KEPT, brief, byte_size, count, duration, number, printable, shortened

if TYPE_CHECKING:
    from mindgrad._runs.recording import Moment

_FEW_SLOTS = 12  # past this, those inside folded boxes are only counted
_MOST_SLOTS = 40  # rows of one level
_MOST_FREED = 8
_TAPE_ROWS = 300


class Answers:
    def __init__(self, snapshot: Snapshot, status: str, history: Callable[[], Sequence[Moment]] = tuple) -> None:
        self.snapshot, self.status, self.history = snapshot, status, history
        self.levels, self.cards = levels(snapshot), Cards(snapshot)
        self.handle = "run"  # the expression that gives this run in the user's code
        self.tape_rows = _TAPE_ROWS
        self.known: Json = {}

    def gather(self, keys: Iterable[str]) -> Json:
        """The answers to `keys`, and the cards of the nodes that they show."""
        found: Json = {}
        pending = list(keys)
        while pending:
            key = pending.pop()
            if key not in found:
                found[key] = self[key]
                pending += [f"card:{id_}" for id_ in _nodes_in(key, found[key])]
        return found

    def __getitem__(self, key: str) -> Any:
        if key not in self.known:
            question, _, argument = key.partition(":")
            self.known[key] = getattr(self, f"_ask_{question}")(argument)
        return self.known[key]

    def opening(self) -> Json:
        """What the first paint needs."""
        focus = self["run"]["focus"]
        keys = [] if focus is None else [f"card:{focus}", f"level:{self.levels.home(focus)}"]
        return self.gather(["run", f"level:{ROOT}", *keys])

    def for_stepping(self) -> Iterator[str]:
        """The keys that opening boxes and stepping ask for, most useful first."""
        steps = len(self.cards.steps.nodes)
        below = self.level_keys()
        yield from (f"level:{key}" for key in islice(below, 4))
        for step in range(1, steps + 1):
            yield f"step:{step}"
            yield f"level:{self.levels.home(self.cards.steps.nodes[step - 1])}"
        yield from (f"card:{id_}" for id_ in self.snapshot.forward.ids)
        for id_ in self.snapshot.rules:
            yield f"rule:{id_}"
            yield f"rules:{id_}"

    def level_keys(self) -> Iterator[str]:
        pending = [ROOT]
        for key in pending:
            yield key
            for unit in self.levels.units(key):
                if isinstance(unit.item, Group):
                    turns = range(len(unit.item.items)) if unit.item.kind == "loop" else None
                    pending += [unit.key] if turns is None else [f"{unit.key}.{turn}" for turn in turns]

    @cached_property
    def findings(self) -> list[Finding]:
        return diagnose(self.snapshot)

    def _ask_run(self, _: str) -> Json:
        snapshot, forward, steps = self.snapshot, self.snapshot.forward, self.cards.steps
        last = snapshot.error[0] if snapshot.error else snapshot.roots[-1][0] if snapshot.roots else len(forward) - 1
        facts = [count(steps.forward, "op")] + [count(len(snapshot.slots), "slot")] * bool(len(snapshot.bprop))
        return {
            "title": printable(shortened(_title_of(snapshot, last), 120)),
            "status": self.status,
            "reason": printable(snapshot.reason),
            "facts": " · ".join(facts),
            "steps": {"forward": steps.forward, "total": len(steps.nodes)},
            "findings": [{"kind": f.kind, "node": f.node.id, "message": printable(f.message)} for f in self.findings],
            "error": snapshot.error and printable(snapshot.error[1]),
            "focus": snapshot.error and snapshot.error[0],
            "backward": bool(len(snapshot.bprop)),
            "ranOptimized": snapshot.ran_optimized,
            "structure": f"{len(forward)}/{len(snapshot.bprop)}/{snapshot.once(_fingerprint)}",
        }

    def _ask_card(self, id_: str) -> Json:
        return self.cards.card(int(id_))

    def _ask_step(self, step: str) -> Json:
        return {"node": self.cards.steps.nodes[int(step) - 1], "phase": self.cards.steps.phase(int(step))}

    def _ask_level(self, key: str) -> Json:
        snapshot, group = self.snapshot, self.levels.group(key)
        ids = self.levels.outline.ids(group)
        slots = snapshot.slots if key == ROOT else self._slots_of(ids)
        freed = cost.freed(snapshot, ids) if len(snapshot.bprop) else []
        boxes = {box["node"] for box in self[f"forward:{key}"]["boxes"] if "span" not in box}
        drawn = [id_ for id_ in freed if id_ in boxes]
        listed, folded = (slots, []) if len(slots) <= _FEW_SLOTS else self._fold_slots(key, slots, boxes)
        return {
            "crumbs": [crumb | {"title": printable(str(crumb["title"]))} for crumb in self.levels.crumbs(key)],
            "span": [group.start, group.stop],
            "forward": self[f"forward:{key}"],
            "bprop": scenes.backward_scene(snapshot, snapshot.bprop, key),
            "slots": [self._slot_row(slot) for slot in listed[:_MOST_SLOTS]],
            "foldedSlots": folded,
            "moreSlots": max(len(listed) - _MOST_SLOTS, 0),
            "slotCount": len(slots),
            "slotBytes": self._bytes_of(slots),
            "freed": [{"node": id_, "label": printable(snapshot.label(id_))} for id_ in drawn[:_MOST_FREED]],
            "freedCount": len(freed),
            "freedBytes": byte_size(sum(nbytes(held) for id_ in freed for held in snapshot.forward.outputs[id_])),
        }

    def _bytes_of(self, slots: list[Slot]) -> str:
        return byte_size(sum(nbytes(self.snapshot.forward.held(edge)) for edge in {slot.source for slot in slots}))

    def _fold_slots(self, key: str, slots: list[Slot], drawn: set[int]) -> tuple[list[Slot], list[Json]]:
        """The slots of values that are drawn at this level, and one row for the rest in each folded box."""
        groups = [(unit.key, unit.item) for unit in self.levels.units(key) if isinstance(unit.item, Group)]
        starts, listed, inside = [group.start for _, group in groups], [], dict[int, list[Slot]]()
        for slot in slots:
            at = self.levels.at.get(slot.source[0], -1)
            index = bisect_right(starts, at) - 1
            if index < 0 or at >= groups[index][1].stop or slot.source[0] in drawn:
                listed.append(slot)
            else:
                inside.setdefault(index, []).append(slot)
        return listed, [
            {
                "title": printable(title_of(group)),
                "opens": f"level:{key}" + ".0" * (group.kind == "loop"),
                "span": [group.start, group.stop],
                "count": count(len(inside[index]), "slot"),
                "bytes": self._bytes_of(inside[index]),
            }
            for index in sorted(inside, reverse=True)
            for key, group in [groups[index]]
        ]

    def _ask_forward(self, key: str) -> Json:
        return scenes.forward_scene(self.snapshot, key)

    def _slots_of(self, ids: list[int]) -> list[Slot]:
        """Those that these ops fill, and those that their rules read."""
        snapshot, bprop = self.snapshot, self.snapshot.bprop
        read = {source for id_ in ids for op in bprop.ops_by_origin.get(id_, ()) for source in bprop[op].inputs}
        near = {*ids, *(bprop[id_].origin for id_ in read if bprop[id_].op == "slot")}
        own = set(ids)
        found = (slot for id_ in near if id_ is not None for slot in snapshot.saved.get(id_, ()))
        return sorted((slot for slot in found if slot.id in read or slot.source[0] in own), key=lambda slot: slot.id)

    def _slot_row(self, slot: Slot) -> Json:
        row, new = replacement(self.snapshot, slot), self.snapshot.bprop.held((slot.id, 0))
        unchanged = slot.old is not None and same(slot.old, new) and rms(new) is not None
        old = (NOT_KEPT if self.status == "replayed" else None) if slot.old is None else brief(slot.old)
        alike = old == brief(new)
        return {
            "slot": row.slot,
            "node": row.node,
            "opInfo": printable(row.op_info),
            "name": printable(shortened(self.snapshot.forward.names.get(row.node, ""), 24)),
            "index": row.index,
            "old": None if alike or new.dtype.kind == "O" else old,
            "new": brief(new),
            "remark": "same" if unchanged else "changed" if alike and rms(new) is not None else None,
            "bytes": byte_size(row.nbytes),
        }

    def _ask_optimized(self, key: str) -> Json:
        graph, removed = self.snapshot.optimized
        scene = scenes.backward_scene(self.snapshot, graph, key)
        facts = f"{count(len(self.snapshot.bprop.op_ids), 'op')} → {count(len(graph.op_ids), 'step')}"
        return scene | {"title": facts + (f", {len(removed):,} removed" if removed else "")}

    def _ask_rule(self, id_: str) -> Json:
        scene = scenes.detail_scene(self.snapshot, self.snapshot.bprop.ops_by_origin.get(int(id_), []))
        return scene | {"title": printable(f"rule of {self.snapshot.op_info(int(id_))}")}

    def _ask_fused(self, id_: str) -> Json:
        members = self.snapshot.optimized.graph.members[int(id_)]
        return scenes.detail_scene(self.snapshot, members) | {"title": f"{count(len(members), 'op')} in one step"}

    def _ask_rules(self, id_: str) -> list[list[str]]:
        operation = self.snapshot.forward[int(id_)].operation
        rules = operation.rules.items() if operation else ()
        return [[printable(input_), "\n".join(map(printable, text.splitlines()))] for input_, text in rules]

    def _ask_tensor(self, argument: str) -> Json:
        id_, index = map(int, argument.split(":"))
        node = self.snapshot.node(id_)
        return inspector.inspect(self.snapshot, node, index) | {
            "fetch": printable(self.handle + self.cards.fetch(node))
        }

    def _ask_point(self, argument: str) -> Json | None:
        """Where one element stands now, and the output and its slope there."""
        id_, element = map(int, argument.split(":"))
        node = self.snapshot.node(id_)
        if not (is_adjustable(node) and what_if.can_replay(self.snapshot)):
            return None
        value, grad = whole(node.outputs[0]), whole(node.graph.grads.get((id_, 0)))
        assert value is not None
        return {
            "shape": value.shape,
            "at": json_number(float(value.flat[element % value.size])),
            "output": json_number(what_if.output_of(self.snapshot, {})),
            "slope": None if grad is None else json_number(float(grad.flat[element % value.size])),
        }

    def _ask_sweep(self, argument: str) -> Json:
        id_, element = map(int, argument.split(":"))
        found = what_if.sweep(self.snapshot, (id_, 0), element)
        return plots.sweep_plot(found._replace(slope=None), self.snapshot.label(id_)).block()

    def _ask_heat(self, argument: str) -> Json:
        """A shade from 0 to 1 for each box of a level's forward scene, on a log scale."""
        measure, key = argument.split(":")
        forward, sizes = self.snapshot.forward, []
        for box in self[f"level:{key}"]["forward"]["boxes"]:
            ids = forward.op_ids[slice(*box["span"])] if "span" in box else [box["node"]] * (box["node"] is not None)
            if measure == "gradient":
                sizes.append(rms(forward.grads.get((box["node"], 0))) or 0.0)
            elif measure == "bytes":
                sizes.append(sum(nbytes(held) for id_ in ids for held in forward.outputs[id_]))
            else:
                sizes.append(sum(self._seconds.get(id_, 0.0) for id_ in ids))
        seen = [size for size in sizes if 0 < size < math.inf]
        if not seen:
            return {"shades": [None] * len(sizes), "texts": [], "low": "", "high": ""}
        word: Any = {"gradient": number, "bytes": byte_size, "time": duration}[measure]
        low, span = math.log(min(seen)), math.log(max(seen)) - math.log(min(seen))
        shades = [round((math.log(size) - low) / span if span else 0.5, 2) if size in seen else None for size in sizes]
        texts = [word(size) if size in seen else "" for size in sizes]
        return {"shades": shades, "texts": texts, "low": word(min(seen)), "high": word(max(seen))}

    @cached_property
    def _seconds(self) -> dict[int, float]:
        return cost.seconds(self.snapshot.forward)

    def _ask_paths(self, id_: str) -> Json:
        return reports.paths_report(self.snapshot, int(id_))

    def _ask_problems(self, _: str) -> Json:
        return reports.problems_report(self.snapshot, self.findings)

    def _ask_flow(self, _: str) -> Json:
        return reports.flow_report(self.snapshot, self.history())

    def _ask_check(self, _: str) -> Json:
        return reports.check_report(self.snapshot)

    def _ask_cost(self, _: str) -> Json:
        return reports.cost_report(self.snapshot)

    def _ask_tape(self, argument: str) -> Json:
        which, _, query = argument.partition(":")
        if which not in ("forward", "bprop", "optimized"):
            raise KeyError(which)
        return reports.tape_report(self.snapshot, which, query, self.tape_rows)


def _title_of(snapshot: Snapshot, id_: int) -> str:
    """The expression that made the output, without the rest of its line."""
    node = snapshot.forward[id_]
    if not node.source or not node.source.text:
        return snapshot.label(id_)
    expression = " ".join(node.source.text[slice(*node.source.span)].split())
    return f"{node.name} = {expression}" if node.name and not expression.startswith(f"{node.name} ") else expression


def _fingerprint(snapshot: Snapshot) -> int:
    return hash((tuple(snapshot.forward.ops), tuple(snapshot.forward.inputs)))


def _nodes_in(key: str, answer: Any) -> list[int]:
    question = key.partition(":")[0]
    if question == "level":
        shown = [*answer["forward"]["boxes"], *answer["bprop"]["boxes"], *answer["slots"]]
    elif question in ("optimized", "rule", "fused"):
        shown = answer["boxes"]
    elif question == "card":
        return answer.get("origins", [])[-1:]
    else:
        shown = [answer] if question == "step" else []
    return [item["node"] for item in shown if item["node"] is not None]
