"""Why a backward pass was built, replayed or run directly, in one sentence."""

from __future__ import annotations

from collections.abc import Hashable
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from mindgrad._core import Bprop, Capture
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.wording import count

_FALLBACK = "jit ran eagerly"
_MOST_PLACES = 16


class Precedents:
    """Finds the structure with which a new one is worth comparing.

    The core offers the last one used anywhere. That may be from an unrelated cell, and its difference says nothing.
    """

    def __init__(self) -> None:
        self._latest: dict[Hashable, Bprop] = {}  # by the cell or function that ran it, least recent first

    def of(self, capture: Capture, place: Hashable) -> Bprop | None:
        previous, own = capture.previous, self._latest.pop(place, None)
        elsewhere = previous is not None and any(entry.id == previous.id for entry in self._latest.values())
        self._latest[place] = capture.bprop
        if len(self._latest) > _MOST_PLACES:
            del self._latest[next(iter(self._latest))]
        if previous is None or not elsewhere or (own is not None and own.id == previous.id):
            return previous
        return own or (previous if _are_alike(previous, capture.bprop) else None)


precedents = Precedents()


def _are_alike(a: Bprop, b: Bprop) -> bool:
    old, new = ([node[0].op.name for node in one.structure.nodes[:400] if node[0]] for one in (a, b))
    return SequenceMatcher(None, old, new, autojunk=False).ratio() > 0.6


def reason_for(capture: Capture, previous: Bprop | None, snapshot: Snapshot) -> str:
    if capture.status == "replayed":
        slots = count(len(snapshot.slots), "slot")
        reason = f"Same structure as before, so the cached bprop tape was replayed with this run's tensors in {slots}"
    elif capture.status == "direct":
        reason = f"The rules ran directly and nothing was cached: {capture.why_direct}"
    elif previous is None:
        reason = "First run of this structure, so the rules ran and the bprop tape was recorded"
    else:
        change = _first_change(previous.structure.nodes, capture.bprop.structure.nodes, snapshot)
        reason = f"A new bprop tape was built, as this structure differs from the last: {change}"
    return with_fallbacks(reason, snapshot)


def with_fallbacks(reason: str, snapshot: Snapshot) -> str:
    """Finish the sentence, with a word on each `jit` function that could not be traced."""
    fallbacks: dict[str, None] = {}
    for innermost in dict.fromkeys(snapshot.forward.scopes.values()):
        scope: Any = innermost
        while scope:
            if scope.kind.startswith(_FALLBACK):
                fallbacks[f"{scope.name}: {scope.kind}"] = None
            scope = scope.parent
    return "; ".join(part.rstrip(".") for part in [reason, *fallbacks]) + "."


def _first_change(before: list[Any], now: list[Any], snapshot: Snapshot) -> str:
    def line(position: int) -> str:
        source = snapshot.forward.sources.get(snapshot.taped[position])
        return f" (line {source.line})" if source else ""

    old_ops = [node for node in before if node[0] is not None]
    new_ops = [(position, node) for position, node in enumerate(now) if node[0] is not None]
    for number, (old, entry) in enumerate(zip_longest(old_ops, new_ops)):
        if entry is None:
            return f"the tape had {count(len(old_ops), 'op')}, now {len(new_ops):,}: {old[0].op.name} is gone"
        position, new = entry
        name = new[0].op.name
        if old is None:
            return f"the tape had {count(len(old_ops), 'op')}, now {len(new_ops):,}: {name} is new{line(position)}"
        if old[0].op.name != name:
            return f"op {number} was {old[0].op.name}, now {name}{line(position)}"
        if old[0].op is not new[0].op:
            return f"op {number}, {name}, was redefined{line(position)}"
        if change := _change_of_inputs(old, new, snapshot.taped[position], snapshot):
            return change + line(position)
        for attribute, was, is_now in zip(new[0].op.attributes, old[0].attributes, new[0].attributes, strict=False):
            if was != is_now:
                return f"{attribute} of op {number} ({name}) was {was}, now {is_now}{line(position)}"
        if old[0].tape is not None and old[0] is not new[0]:
            return f"the body of op {number} ({name}) was traced anew{line(position)}"
    for position, (old, new) in enumerate(zip(before, now, strict=False)):
        label = snapshot.label(snapshot.taped[position])
        if old[4] != new[4]:
            return f"{label} had {count(old[4], 'hook')}, now {new[4]}"
        if old[3] != new[3]:
            return f"the gradient of {label} is {'now' if new[3] else 'no longer'} asked for"
        if old[1] != new[1]:
            return f"{label} was {old[1][0]} {old[1][1]}, now {new[1][0]} {new[1][1]}"
        if old[2] != new[2]:
            return f"{label} is wired to other values than before{line(position)}"
    return "other outputs or other gradients were asked for"


def _change_of_inputs(old: Any, new: Any, id_: int, snapshot: Snapshot) -> str | None:
    if len(old[0].inputs) != len(new[0].inputs):
        return f"{snapshot.op_info(id_)} had {count(len(old[0].inputs), 'input')}, now {len(new[0].inputs)}"
    sides = zip(snapshot.forward.inputs[id_], old[0].inputs, new[0].inputs, old[2], new[2], strict=False)
    for (source, _), was, now, old_edge, new_edge in sides:
        label = snapshot.label(source)
        if was[0] != now[0]:
            return f"{label} was {was[0]}, now {now[0]}"
        if was[1] != now[1]:
            return f"{label} was {was[1]}, now {now[1]}"
        if (old_edge is None) != (new_edge is None):
            return f"{label} {'no longer needs' if new_edge is None else 'now needs'} a gradient"
    return None
