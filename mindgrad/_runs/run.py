"""A run: one forward pass and the backward pass that followed it, as people ask about it."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mindgrad._runs import blame, budget, check, diagnose, paths, what_if, zeros
from mindgrad._runs.capture import collector_paused, snapshot_of_body
from mindgrad._runs.compare import Difference, differences
from mindgrad._runs.graph import Graph, Node
from mindgrad._runs.listing import listing
from mindgrad._runs.snapshot import Slot, Snapshot
from mindgrad._runs.values import Array, nbytes, whole
from mindgrad._runs.wording import count

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Status = Literal["forward", "built", "replayed", "direct"]
NodeKey = Node | int | str | tuple[str, int]
_reading = threading.RLock()  # a widget may ask on another thread while the cell runs


@dataclass(frozen=True)
class Replacement:
    """One row of the tensor-replacement map: a slot of the bprop tape and the forward value that fills it."""

    slot: int  # the bprop node
    node: int  # the forward node
    op_info: str
    index: int  # 0 for a single output; 1, 2, … for one of several
    old: Array | None = field(compare=False)  # None if no earlier run was seen, or the value was not kept
    new: Array | None = field(compare=False)
    nbytes: int


def replacement(snapshot: Snapshot, slot: Slot) -> Replacement:
    (node, port), new = slot.source, snapshot.bprop.held((slot.id, 0))
    index = port + 1 if len(snapshot.forward.outputs[node]) > 1 else 0
    return Replacement(slot.id, node, snapshot.op_info(node), index, whole(slot.old), whole(new), nbytes(new))


class Run:
    """An immutable snapshot of a forward pass and its backward pass.

    Wherever a method takes a node, it also takes a name, a `(name, n)` pair or an id, as `run[...]` does.
    """

    def __init__(self, status: Status, number: int, read: Callable[[], Snapshot] | Snapshot) -> None:
        self._status, self._number = status, number
        self._source = read  # most runs are never looked at, so each is read from the core on first use
        self._parent: Run | None = None
        self._call = self._parent_call = 0
        self._nonfinite = self._failed = False
        self._overhead = 0  # the bytes of its structure, which no shrinking frees
        self._tips: frozenset[int] = frozenset()  # the notes of its outputs
        if not isinstance(read, Snapshot):
            budget.track(self)

    @property
    def _snapshot(self) -> Snapshot:
        source = self._source
        if isinstance(source, Snapshot):
            return source
        with _reading, collector_paused():
            source = self._source
            snapshot = self._source = source if isinstance(source, Snapshot) else source()
        self._overhead = budget.overhead_of(snapshot)
        budget.track(self, budget.size_of(snapshot))
        return snapshot

    def _shrink(self) -> None:
        snapshot = self._snapshot
        self._source = replace(budget.shrunk(snapshot), blamed=blame.blame(snapshot))

    @property
    def status(self) -> Status:
        """How the backward pass ran: "built", "replayed" or "direct"; "forward" if there was none."""
        return self._status

    @property
    def number(self) -> int:
        """Its place among the backward passes of its recording, from 1."""
        return self._number

    @property
    def parent(self) -> Run | None:
        """For the inner pass of a higher-order gradient, the run that differentiated it."""
        return self._parent

    @property
    def reason(self) -> str:
        """One sentence on why it was built, replayed or direct."""
        return self._snapshot.reason

    @property
    def error(self) -> str | None:
        """The message of the op that failed, if one did."""
        error = self._snapshot.error
        return error and error[1]

    @property
    def forward(self) -> Graph:
        return self._snapshot.forward

    @property
    def bprop(self) -> Graph:
        """The ops that the backward pass ran, before any optimisation."""
        return self._snapshot.bprop

    @property
    def optimized(self) -> Graph:
        """The bprop graph after the passes. Its `members` tell which raw nodes each of its nodes stands for."""
        return self._snapshot.optimized.graph

    @property
    def replacements(self) -> list[Replacement]:
        snapshot = self._snapshot
        return [replacement(snapshot, slot) for slot in snapshot.slots]

    def __getitem__(self, key: NodeKey) -> Node:
        """`run["h"]` is the last forward node of that name and `run["h", 17]` the 18th. An op_info or id works too."""
        snapshot = self._snapshot
        if isinstance(key, Node | int | np.integer):
            return snapshot.node(key.id if isinstance(key, Node) else int(key))
        name, nth = key if isinstance(key, tuple) and len(key) == 2 else (key, -1)
        if not isinstance(name, str):
            raise TypeError(f"a run takes a name, a (name, n) pair, an id or a node, not {key!r}")
        names = snapshot.forward.names
        found = sorted(id_ for id_, given in names.items() if name == given or name in given.split(", "))
        found = found or [id_ for id_ in snapshot.forward.ids if snapshot.op_info(id_) == name]
        if not found:
            known = ", ".join(list(dict.fromkeys(names.values()))[:20]) or "none"
            raise KeyError(f"this run has no node called {name!r}; its names are: {known}")
        if not -len(found) <= nth < len(found):
            raise IndexError(f"this run has {count(len(found), 'node')} called {name!r}, so none is number {nth}")
        return snapshot.forward[found[nth]]

    def __contains__(self, key: NodeKey) -> bool:
        try:
            self[key]
        except LookupError:
            return False
        return True

    __iter__ = None  # or Python would count through `run[...]`; the three graphs can each be iterated

    @property
    def nan_origin(self) -> Node | None:
        """The node, forward or bprop, to blame for a NaN or an infinity in the output or in a leaf's gradient."""
        found = blame.blame(self._snapshot)
        return self[found.chain[0]] if found else None

    def diagnose(self) -> list[diagnose.Finding]:
        """What looks wrong: "nonfinite", "vanishing", "exploding", "dead" and "cut" findings."""
        return diagnose.diagnose(self._snapshot)

    def why_zero(self, node: NodeKey) -> str | None:
        """Why a forward node's gradient is zero or missing; None if it is neither."""
        found = zeros.why_zero(self._snapshot, self._forward_id(node))
        return found and found.message

    def paths(self, node: NodeKey, limit: int = 64) -> list[paths.Path]:
        """Up to `limit` paths from a forward node to the output. For scalars, their products add up to its gradient."""
        return paths.paths_from(self._snapshot, self._forward_id(node), limit).paths

    def what_if(self, node: NodeKey, value: Any = None, *, grad: Any = None) -> Run:
        """The run that both tapes give if a forward node had this `value`, or this gradient.

        Each is a number, an array, or a function from the old array to a new one. The recorded branch is followed,
        and the user's variables stay as they are.
        """
        edge = (self._forward_id(node), 0)
        values, grads = ({} if new is None else {edge: new} for new in (value, grad))
        return Run(self.status, self.number, what_if.replay(self._snapshot, values, grads))

    def check(self) -> list[check.Verdict]:
        """Compare what each rule gave with finite differences in float64. This calls users' forward code again."""
        return check.check_rules(self._snapshot)

    def compare(self, other: Run) -> list[Difference]:
        """How this run's forward graph differs from that of `other`: ops, shapes, values and gradients."""
        if not isinstance(other, Run):
            raise TypeError(f"compare: takes another run, not {type(other).__name__}")
        return differences(other._snapshot, self._snapshot)

    def inside(self, node: NodeKey) -> Run:
        """The body of a `jit` or `recompute` node, as a run of its own."""
        found = self[node]
        body = snapshot_of_body(found)
        if body is None:
            raise ValueError(f"{found!r} has no body to open: only jit and recompute nodes of a live run have one")
        return Run("forward", self.number, body)

    def plot(self, kind: str = "flow", node: NodeKey | None = None) -> Figure:
        """A matplotlib figure: "flow", "memory" or "time" of the run, or "tensor" or "sweep" of a node."""
        from mindgrad._draw.figures import figure_of_run

        return figure_of_run(self._snapshot, kind, None if node is None else self[node])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the run as .html (the whole explorer, offline), .svg, .png, .pdf, .dot or .json."""
        from mindgrad._draw.export import save

        save(self, path)

    def _forward_id(self, key: NodeKey) -> int:
        node = self[key]
        if node.id not in self.forward.ids:
            raise ValueError(f"{node!r} is a bprop node; pass a forward node, such as its origin, {node.origin}")
        return node.id

    def _listing(self, rows: int) -> str:
        return f"Run {self.number}: {self.status}. {listing(self._snapshot, rows)}"

    def __str__(self) -> str:
        return self._listing(rows=36)

    def __repr__(self) -> str:
        ops, slots = count(len(self.forward.op_ids), "op"), count(len(self._snapshot.slots), "slot")
        return f"<run {self.number}: {self.status}, {ops}, {slots}>"
