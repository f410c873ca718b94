"""One memory budget for all runs: past it, the oldest keep only statistics and a preview of each large tensor."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

from mindgrad import _core
from mindgrad._runs.graph import Graph
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.values import PREVIEW_ELEMENTS, Held, Summary, nbytes, shrink

if TYPE_CHECKING:
    from mindgrad._runs.run import Run

# Half of the core's budget for notes, so that old runs never leave the next one without room for its values.
BUDGET = 128 * 2**20
BYTES_PER_NOTE = 200
_BYTES_PER_NODE = 700

_runs: weakref.WeakKeyDictionary[Run, int] = weakref.WeakKeyDictionary()  # oldest first, with the bytes that each read
_lock = threading.RLock()


def track(run: Run, size: int = 0) -> None:
    with _lock:
        _runs[run] = size


def held() -> int:
    with _lock:
        return _core.note_bytes() + sum(_runs.values())


def room_for_notes() -> int:
    """What notes may come to hold before `enforce` is worth calling again. It cannot free those of live tensors."""
    return max(BUDGET, _core.note_bytes() + BUDGET // 16)


def enforce(spare: Run | None = None) -> None:
    """Shrink the oldest runs, but never `spare`, until what runs and notes hold fits the budget."""
    with _lock:
        for run in list(_runs):
            if held() <= BUDGET:
                return
            if run is not spare:
                run._shrink()
                _runs.pop(run, None)


def overhead_of(snapshot: Snapshot) -> int:
    return (len(snapshot.forward) + len(snapshot.bprop)) * _BYTES_PER_NODE


def size_of(snapshot: Snapshot) -> int:
    """The bytes of its values."""
    forward, bprop = snapshot.forward, snapshot.bprop
    if len(forward) + len(bprop) > 20_000:
        return _estimate(forward) + _estimate(bprop)
    olds = (slot.old for slot in snapshot.slots if slot.old is not None)
    made = (bprop.outputs[id_ - bprop.first] for id_ in bprop.op_ids)
    return _kept_bytes(chain(*forward.outputs, *made, olds, snapshot.earlier.values()))


def _kept_bytes(values: Iterable[Held]) -> int:
    return sum(nbytes(held) for held in values if not isinstance(held, Summary))


def _estimate(graph: Graph) -> int:
    """Long graphs repeat themselves, so a sample tells their size."""
    stride = 17
    return stride * _kept_bytes(chain(*graph.outputs[::stride]))


def shrunk(snapshot: Snapshot) -> Snapshot:
    """A copy that holds no large tensor."""
    done: dict[int, Held] = {}

    def small(held: Held) -> Held:
        if held.size <= PREVIEW_ELEMENTS:
            return held
        if id(held) not in done:
            done[id(held)] = shrink(held)
        return done[id(held)]

    def of_graph(graph: Graph) -> Graph:
        outputs = [
            values if len(values) == 1 and values[0].size <= PREVIEW_ELEMENTS else tuple(map(small, values))
            for values in graph.outputs
        ]
        return replace(graph, outputs=outputs, grads={edge: small(held) for edge, held in graph.grads.items()})

    return replace(
        snapshot,
        forward=of_graph(snapshot.forward),
        bprop=of_graph(snapshot.bprop),
        slots=[slot if slot.old is None else slot._replace(old=small(slot.old)) for slot in snapshot.slots],
        earlier={id_: small(held) for id_, held in snapshot.earlier.items()},
    )
