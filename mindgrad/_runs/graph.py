"""A graph of a run. It is stored by column, so that 100,000 ops are cheap, and read through `Node`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from mindgrad._runs.values import Held, Statistics, statistics, whole
from mindgrad._runs.wording import brief

if TYPE_CHECKING:
    from mindgrad._core import Signature, Tape

Edge: TypeAlias = tuple[int, int]  # a node's id, and which of its outputs (from 0)
LEAVES = frozenset({"input", "constant", "slot"})
NO_TAGS: frozenset[str] = frozenset()
FUNCTION = "function"  # the kind of the scope of one call of a composite


class Source(NamedTuple):
    """Where a node was made: whole lines of `text`, and the expression's `span` within them."""

    file: str
    line: int
    text: str
    span: tuple[int, int]


@dataclass(frozen=True, eq=False)
class Scope:
    """One call of a Cell or of a composite function, or another named stretch of ops."""

    name: str
    kind: str
    parent: Scope | None


@dataclass(frozen=True, eq=False)
class Operation:
    """What nodes with one signature share. A run that was read from a file has no `signature`, so it cannot run."""

    tier: str
    attributes: dict[str, str]
    hits: int
    read_rules: Callable[[], dict[str, str]]
    signature: Signature | None = None

    @cached_property
    def rules(self) -> dict[str, str]:
        """The source of the derivative rule for each input."""
        return self.read_rules()


@dataclass(eq=False, repr=False)
class Graph:
    """Nodes in execution order, leaves included. Their ids run from `first`, and no two graphs of a run share one."""

    first: int = 0
    ops: list[str] = field(default_factory=list)
    inputs: list[tuple[Edge, ...]] = field(default_factory=list)
    outputs: list[tuple[Held, ...]] = field(default_factory=list)
    operations: list[Operation | None] = field(default_factory=list)
    origins: list[int | None] = field(default_factory=list)
    # The other columns are sparse, and keyed by id.
    names: dict[int, str] = field(default_factory=dict)
    sources: dict[int, Source] = field(default_factory=dict)
    scopes: dict[int, Scope] = field(default_factory=dict)
    tags: dict[int, frozenset[str]] = field(default_factory=dict)
    grads: dict[Edge, Held] = field(default_factory=dict)
    members: dict[int, tuple[int, ...]] = field(default_factory=dict)  # the raw nodes behind an optimised one
    cells: dict[int, Callable[[], Any]] = field(default_factory=dict)  # weakly, the Cell of a "bprop" node

    def add(
        self,
        op: str,
        inputs: tuple[Edge, ...],
        outputs: tuple[Held, ...],
        operation: Operation | None = None,
        origin: int | None = None,
    ) -> int:
        self.ops.append(op)
        self.inputs.append(inputs)
        self.outputs.append(outputs)
        self.operations.append(operation)
        self.origins.append(origin)
        return self.first + len(self.ops) - 1

    @property
    def ids(self) -> range:
        return range(self.first, self.first + len(self.ops))

    @property
    def nodes(self) -> list[Node]:
        return [Node(self, id_) for id_ in self.ids]

    @cached_property
    def op_ids(self) -> list[int]:
        return [id_ for id_, op in enumerate(self.ops, self.first) if op not in LEAVES]

    @cached_property
    def users(self) -> dict[int, list[int]]:
        """The nodes that read each node, once per use."""
        users: dict[int, list[int]] = {}
        for id_, inputs in enumerate(self.inputs, self.first):
            for source, _ in inputs:
                users.setdefault(source, []).append(id_)
        return users

    @cached_property
    def ops_by_origin(self) -> dict[int, list[int]]:
        """In a bprop graph, the ops that each forward node's rule made."""
        made: dict[int, list[int]] = {}
        for id_ in self.op_ids:
            origin = self.origins[id_ - self.first]
            if origin is not None:
                made.setdefault(origin, []).append(id_)
        return made

    def held(self, edge: Edge) -> Held:
        return self.outputs[edge[0] - self.first][edge[1]]

    def __getitem__(self, id_: int) -> Node:
        if id_ not in self.ids:
            raise KeyError(f"this graph has no node {id_!r}")
        return Node(self, id_)

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.ops)

    def __repr__(self) -> str:
        return f"<graph of {len(self.op_ids)} ops and {len(self) - len(self.op_ids)} leaves>"


@dataclass(frozen=True, repr=False, slots=True)
class Node:
    """One op or leaf. For an op with several outputs, `shape`, `dtype`, `value` and `grad` are tuples."""

    graph: Graph
    id: int

    @property
    def op(self) -> str:
        """The op's name; "input", "constant" or "slot" for a leaf."""
        return self.graph.ops[self.id - self.graph.first]

    @property
    def name(self) -> str | None:
        return self.graph.names.get(self.id)

    @property
    def inputs(self) -> tuple[int, ...]:
        return tuple(source for source, _ in self.edges)

    @property
    def edges(self) -> tuple[Edge, ...]:
        """`inputs`, each with the position of the output that is read."""
        return self.graph.inputs[self.id - self.graph.first]

    @property
    def outputs(self) -> tuple[Held, ...]:
        return self.graph.outputs[self.id - self.graph.first]

    @property
    def shape(self) -> Any:
        return _one_or_all([held.shape for held in self.outputs])

    @property
    def dtype(self) -> Any:
        return _one_or_all([np.dtype(held.dtype) for held in self.outputs])

    @property
    def value(self) -> Any:
        """A read-only array, or None if it was not kept whole."""
        return _one_or_all([whole(held) for held in self.outputs])

    @property
    def grad(self) -> Any:
        """This run's gradient of the output with respect to the node, or None if there is none or it was not kept."""
        return _one_or_all([whole(self.graph.grads.get((self.id, port))) for port in range(len(self.outputs))])

    @property
    def statistics(self) -> Statistics | None:
        """Of the first output. They outlive a large value."""
        return statistics(self.outputs[0]) if self.outputs else None

    @property
    def source(self) -> Source | None:
        return self.graph.sources.get(self.id)

    @property
    def origin(self) -> int | None:
        """On a bprop node, the id of the forward node whose rule made it, or whose value fills its slot."""
        return self.graph.origins[self.id - self.graph.first]

    @property
    def operation(self) -> Operation | None:
        return self.graph.operations[self.id - self.graph.first]

    @property
    def tags(self) -> frozenset[str]:
        return self.graph.tags.get(self.id, NO_TAGS)

    @property
    def is_leaf(self) -> bool:
        return self.op in LEAVES

    def __repr__(self) -> str:
        values = ", ".join(f"{held.shape} {brief(held)}" for held in self.outputs)
        return f"<node {self.id}: {f'{self.name} = ' if self.name else ''}{self.op} {values}>"


def signature_of(node: Node) -> Signature | None:
    """What can run the node's op again. Leaves, and the nodes of a run that was read from a file, have none."""
    return node.operation.signature if node.operation else None


def body_of(node: Node) -> Tape | None:
    """The tape inside a live `jit` or `recompute` node."""
    signature = signature_of(node)
    return signature.tape if signature else None


def _one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items) or None
