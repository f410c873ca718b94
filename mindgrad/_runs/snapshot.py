"""Everything that is known about one run, as plain data. All analyses and drawings start here."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from mindgrad._runs.graph import LEAVES, Edge, Graph, Node
from mindgrad._runs.values import Held

_Derived = TypeVar("_Derived")


class Slot(NamedTuple):
    """The bprop node `id` is filled from the forward value `source`, and held `old` in the run before."""

    id: int
    source: Edge
    old: Held | None


class Contribution(NamedTuple):
    """The rule of the forward node `node` gave its input number `position` the bprop value `value`."""

    node: int
    position: int
    value: Edge


class Optimized(NamedTuple):
    """What the passes make of the bprop graph, and the pass that removed each raw node that is gone."""

    graph: Graph
    removed: dict[int, str]


class Blame(NamedTuple):
    """Where a NaN or an infinity came from. `chain` leads from the node to blame to the bad result."""

    chain: tuple[int, ...]
    result: str
    cause: str
    cure: str


@dataclass(eq=False, repr=False)
class Snapshot:
    """The graphs of a run, and the ties between them. Nothing changes it once it has been read from the core."""

    forward: Graph
    roots: list[Edge]
    reason: str
    bprop: Graph = field(default_factory=Graph)
    taped: list[int] = field(default_factory=list)  # the forward nodes that the backward pass laid out, in order
    slots: list[Slot] = field(default_factory=list)
    holders: dict[Edge, Edge] = field(default_factory=dict)  # forward value to the bprop value that is its gradient
    contributions: list[Contribution] = field(default_factory=list)
    altered: dict[Contribution, Held] = field(default_factory=dict)  # those that a what-if changed
    earlier: dict[int, Held] = field(default_factory=dict)  # what `.grad` of a leaf held before the pass
    error: tuple[int, str] | None = None  # the node that raised, and its message
    ran_optimized: bool = False
    optimize: Callable[[Snapshot], Optimized] | None = None
    blamed: Blame | None = None  # worked out before the values or the kernels that it needs were dropped
    last_zeros: dict[int, int] = field(default_factory=dict, init=False)  # what `zeros` has already walked
    derived: dict[Any, Any] = field(default_factory=dict)  # what `once` remembers

    def node(self, id_: int) -> Node:
        if id_ in self.forward.ids:
            return self.forward[id_]
        return self.bprop[id_] if id_ in self.bprop.ids else self.optimized.graph[id_]

    def given(self, share: Contribution) -> Held:
        return self.altered[share] if share in self.altered else self.bprop.held(share.value)

    def once(self, derive: Callable[[Snapshot], _Derived]) -> _Derived:
        """Remember something that depends on the structure alone. What-if copies share these."""
        if derive not in self.derived:
            self.derived[derive] = derive(self)
        return self.derived[derive]

    @cached_property
    def optimized(self) -> Optimized:
        return self.optimize(self) if self.optimize else Optimized(Graph(self.bprop.ids.stop), {})

    @property
    def rules(self) -> dict[int, list[Contribution]]:
        """What each forward node's rule contributed, in the order of the backward pass."""
        return self.once(_rules)

    @property
    def shares(self) -> dict[Edge, list[Contribution]]:
        """The contributions that add up to each forward value's gradient."""
        return self.once(_shares)

    @property
    def filled_from(self) -> dict[int, Edge]:
        """The forward value that fills each slot."""
        return self.once(_filled_from)

    @cached_property
    def saved(self) -> dict[int, list[Slot]]:
        """The slots that each forward node fills."""
        saved: dict[int, list[Slot]] = {}
        for slot in self.slots:
            saved.setdefault(slot.source[0], []).append(slot)
        return saved

    def sum_after(self, share: Contribution) -> Edge | None:
        """The bprop value that is the gradient of the share's target once this share has joined it."""
        target = self.forward.inputs[share.node][share.position]
        shares, key = self.shares[target], ("sums", target)
        if key not in self.derived:
            self.derived[key] = _partial_sums(self, target)
        at = bisect_left(shares, (-share.node, share.position), key=lambda one: (-one.node, one.position))
        return self.derived[key][at]

    def op_info(self, id_: int) -> str:
        """`<op>-<n>` for the tape's n-th op. Leaves, and ops that need no gradient, are counted on from there."""
        return f"{self.forward.ops[id_]}-{self.once(_positions)[id_]}"

    def label(self, id_: int) -> str:
        """What a sentence calls a forward node."""
        return self.forward.names.get(id_) or self.op_info(id_)

    def place(self, id_: int) -> str:
        """A forward node with its op and its line, for a sentence that sends the reader there."""
        node = self.forward[id_]
        details = [self.op_info(id_)] if node.name and not node.is_leaf else []
        details += [f"line {node.source.line}"] if node.source else []
        return self.label(id_) + (f" ({', '.join(details)})" if details else "")


def _positions(snapshot: Snapshot) -> dict[int, int]:
    ops = snapshot.forward.ops
    order = dict.fromkeys([*(id_ for id_ in snapshot.taped if ops[id_] not in LEAVES), *snapshot.forward.op_ids])
    positions = {id_: position for position, id_ in enumerate(order)}
    for kind in ("input", "constant"):
        positions.update((id_, n) for n, id_ in enumerate(id_ for id_, op in enumerate(ops) if op == kind))
    return positions


def _rules(snapshot: Snapshot) -> dict[int, list[Contribution]]:
    rules: dict[int, list[Contribution]] = {}
    for contribution in snapshot.contributions:
        rules.setdefault(contribution.node, []).append(contribution)
    return rules


def _shares(snapshot: Snapshot) -> dict[Edge, list[Contribution]]:
    shares: dict[Edge, list[Contribution]] = {}
    inputs = snapshot.forward.inputs
    for contribution in snapshot.contributions:
        shares.setdefault(inputs[contribution.node][contribution.position], []).append(contribution)
    return shares


def _filled_from(snapshot: Snapshot) -> dict[int, Edge]:
    return {slot.id: slot.source for slot in snapshot.slots}


def _partial_sums(snapshot: Snapshot, target: Edge) -> list[Edge | None]:
    """The backward pass adds each share to the sum so far, so the sums are found by walking back from the total."""
    bprop, shares, total = snapshot.bprop, snapshot.shares[target], snapshot.holders.get(target)
    sums: list[Edge | None] = [None] * len(shares)
    if total and "hook" in snapshot.forward[target[0]].tags and bprop[total[0]].op == "call":
        total = bprop[total[0]].edges[-1]
    for at in reversed(range(len(shares))):
        if total is None:
            break
        sums[at], inputs = total, bprop.inputs[total[0] - bprop.first]
        total = inputs[0] if bprop.ops[total[0] - bprop.first] == "add" and inputs[1:] == (shares[at].value,) else None
    return sums
