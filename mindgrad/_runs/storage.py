"""Runs as JSON. docs/run-format.md describes the format. Reading runs no code and trusts nothing in the file."""

from __future__ import annotations

import base64
import json
import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any, TypeVar, get_args

import numpy as np

from mindgrad._runs.blame import blame
from mindgrad._runs.elements import ELEMENTWISE
from mindgrad._runs.graph import LEAVES, Edge, Graph, Node, Operation, Scope, Source
from mindgrad._runs.run import Run, Status
from mindgrad._runs.snapshot import Blame, Contribution, Optimized, Slot, Snapshot
from mindgrad._runs.values import Array, Held, Statistics, Summary, shrink, whole

FORMAT, VERSION = "mindgrad-run", 1
_WHOLE_ELEMENTS = 65_536
_DTYPES = ("float16", "float32", "float64", "int32", "int64", "bool", "object")
_MOST_AXES = 32
_DEEPEST_SCOPE = 200
_Kind = TypeVar("_Kind")


def dumps(run: Run) -> str:
    snapshot, writer = run._snapshot, _Writer()
    optimized = snapshot.optimized
    document = {
        "format": FORMAT,
        "version": VERSION,
        "status": run.status,
        "number": run.number,
        "reason": snapshot.reason,
        "error": snapshot.error,
        "ran_optimized": snapshot.ran_optimized,
        "forward": writer.graph(snapshot.forward),
        "bprop": writer.graph(snapshot.bprop),
        "optimized": writer.graph(optimized.graph),
        "removed": list(optimized.removed.items()),
        "roots": snapshot.roots,
        "taped": snapshot.taped,
        "slots": [[slot.id, slot.source, writer.value(slot.old)] for slot in snapshot.slots],
        "gradients": [
            [edge, holder, writer.value(snapshot.forward.grads[edge])] for edge, holder in snapshot.holders.items()
        ],
        "contributions": [[*share, writer.value(snapshot.altered.get(share))] for share in snapshot.contributions],
        "earlier": [[id_, writer.value(held)] for id_, held in snapshot.earlier.items()],
    }
    if blamed := blame(snapshot):  # tracing it again would need the kernels, and every value whole
        document["blame"] = blamed
    return json.dumps(document | writer.tables, separators=(",", ":"), allow_nan=False)


def load_run(path: str | os.PathLike[str]) -> Run:
    """Read a run that `run.save("….json")` wrote."""
    data = Path(path).read_bytes()
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not a saved run: it is not complete JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a saved run: write one with run.save('run.json')")
    if document.get("version") != VERSION:
        raise ValueError(
            f"{path} has run format version {document.get('version')!r}, and this mindgrad reads version {VERSION}; "
            "a newer file needs a newer mindgrad"
        )
    try:
        return _Reader(document).run()
    except (KeyError, IndexError, TypeError, ValueError, OverflowError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is a damaged run: {problem}") from None


class _Writer:
    """Values, sources, scopes and operations are shared by many nodes, so each is written once, in a table."""

    def __init__(self) -> None:
        self.tables: dict[str, list[Any]] = {"values": [], "sources": [], "scopes": [], "operations": []}
        self.rows: dict[Any, int] = {}

    def row(self, table: str, key: Any, write: Any) -> int:
        if key not in self.rows:
            record = write()
            self.rows[key] = len(self.tables[table])
            self.tables[table].append(record)
        return self.rows[key]

    def value(self, held: Held | None) -> int | None:
        return None if held is None else self.row("values", id(held), lambda: _value_record(held))

    def scope(self, scope: Scope | None) -> int | None:
        return self.row("scopes", scope, lambda: [scope.name, scope.kind, self.scope(scope.parent)]) if scope else None

    def operation(self, op: Operation | None) -> int | None:
        return self.row("operations", op, lambda: [op.tier, op.attributes, op.hits, op.rules]) if op else None

    def source(self, source: Source | None) -> int | None:
        return source and self.row("sources", source, lambda: source)

    def graph(self, graph: Graph) -> list[dict[str, Any]]:
        records = []
        for node in graph:
            optional = {
                "name": node.name,
                "origin": node.origin,
                "source": self.source(node.source),
                "scope": self.scope(graph.scopes.get(node.id)),
                "operation": self.operation(node.operation),
                "tags": sorted(node.tags) or None,
                "members": graph.members.get(node.id),
            }
            record = {"op": node.op, "inputs": node.edges, "outputs": [self.value(held) for held in node.outputs]}
            records.append(record | {key: value for key, value in optional.items() if value is not None})
        return records


def _value_record(held: Held) -> dict[str, Any]:
    kept = shrink(held, _WHOLE_ELEMENTS)
    record: dict[str, Any] = {"shape": kept.shape, "dtype": kept.dtype.name}
    if (array := whole(kept)) is not None:
        record["data"] = base64.b64encode(array.astype(array.dtype.newbyteorder("<")).tobytes()).decode()
    if isinstance(kept, Summary) and kept.statistics:
        record["statistics"] = kept.statistics
    if isinstance(kept, Summary) and kept.preview is not None:
        record["preview"] = _value_record(kept.preview)
    return record


class _Reader:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        self.values = [_read_value(record) for record in self.rows("values")]
        self.sources = [
            Source(_a(str, file), _a(int, line), _a(str, text), (_a(int, start), _a(int, end)))
            for file, line, text, (start, end) in self.rows("sources")
        ]
        self.operations = [
            Operation(_a(str, tier), _texts(attributes), _a(int, hits), _texts(rules).copy)
            for tier, attributes, hits, rules in self.rows("operations")
        ]
        self.scopes: list[Scope] = []
        depths: list[int] = []
        for name, kind, parent in self.rows("scopes"):
            self.scopes.append(
                Scope(_a(str, name), _a(str, kind), None if parent is None else _at(self.scopes, parent))
            )
            depths.append(0 if parent is None else depths[parent] + 1)
            _require(depths[-1] < _DEEPEST_SCOPE, "its scopes are nested too deeply")

    def rows(self, key: str) -> list[Any]:
        return _a(list, self.document[key])

    def run(self) -> Run:
        document = self.document
        forward = self.graph("forward", 0, range(0), range(0))
        bprop = self.graph("bprop", forward.ids.stop, forward.ids, range(0))
        optimized = self.graph("optimized", bprop.ids.stop, forward.ids, bprop.ids)
        _require(len(forward) > 0 and "slot" not in forward.ops, "its forward graph is empty or holds a slot")
        roots = [_edge(forward, edge) for edge in self.rows("roots")]
        snapshot = Snapshot(forward, roots, _a(str, document["reason"]), bprop)
        snapshot.ran_optimized = _a(bool, document["ran_optimized"])
        snapshot.taped = [_among(forward.ids, id_) for id_ in self.rows("taped")]
        if document["error"] is not None:
            id_, message = document["error"]
            snapshot.error = _among(forward.ids, id_), _a(str, message)
        failed = [node.id for graph in (forward, bprop) for node in graph if not node.outputs]
        _require(failed == ([snapshot.error[0]] if snapshot.error else []), "only a failed op may lack outputs")
        self.backward(snapshot)
        if "blame" in document:
            chain, result, cause, cure = self.rows("blame")
            ids = tuple(_among(range(bprop.ids.stop), id_) for id_ in _a(list, chain))
            _require(bool(ids and result), "its blame is empty")
            snapshot.blamed = Blame(ids, _a(str, result), _a(str, cause), _a(str, cure))
        removed = {_among(bprop.ids, id_): _a(str, name) for id_, name in self.rows("removed")}
        snapshot.optimize = lambda _: Optimized(optimized, removed)
        _require(document["status"] in get_args(Status), f"{document['status']!r} is not a status")
        return Run(document["status"], _a(int, document["number"]), snapshot)

    def backward(self, snapshot: Snapshot) -> None:
        forward, bprop = snapshot.forward, snapshot.bprop

        def like(edge: Edge, held: Held) -> Held:
            _require(held.shape == forward.held(edge).shape, f"a value tied to node {edge[0]} has another shape")
            return held

        for id_, source, old in self.rows("slots"):
            source, id_ = _edge(forward, source), _among(bprop.ids, id_)
            _require(bprop[id_].op == "slot", f"node {id_} is not a slot")
            like(source, bprop.held((id_, 0)))
            snapshot.slots.append(Slot(id_, source, None if old is None else like(source, _at(self.values, old))))
        for edge, holder, value in self.rows("gradients"):
            edge = _edge(forward, edge)
            snapshot.holders[edge], forward.grads[edge] = _edge(bprop, holder), like(edge, _at(self.values, value))
        for id_, position, value, altered in self.rows("contributions"):
            target = _at(forward[_among(forward.ids, id_)].edges, position)
            share = Contribution(id_, position, _edge(bprop, value))
            like(target, bprop.held(share.value))
            snapshot.contributions.append(share)
            if altered is not None:
                snapshot.altered[share] = like(target, _at(self.values, altered))
        for id_, value in self.rows("earlier"):
            snapshot.earlier[id_] = like(_edge(forward, [id_, 0]), _at(self.values, value))

    def graph(self, key: str, first: int, origins: range, members: range) -> Graph:
        graph = Graph(first)
        for record in self.rows(key):
            op, get = _a(str, _a(dict, record)["op"]), record.get
            inputs = tuple(_edge(graph, edge) for edge in _a(list, record["inputs"]))
            _require(not (inputs and op in LEAVES), f"a leaf of {key} has inputs")
            id_ = graph.add(
                op,
                inputs,
                tuple(_at(self.values, row) for row in _a(list, record["outputs"])),
                _at(self.operations, record["operation"]) if "operation" in record else None,
                _among(origins, record["origin"]) if origins else None,
            )
            _check_fit(graph[id_], reshaped=key == "optimized")
            if "name" in record:
                graph.names[id_] = _a(str, get("name"))
            if "source" in record:
                graph.sources[id_] = _at(self.sources, get("source"))
            if "scope" in record:
                graph.scopes[id_] = _at(self.scopes, get("scope"))
            if "tags" in record:
                graph.tags[id_] = frozenset(_a(str, tag) for tag in _a(list, get("tags")))
            if key == "optimized":
                graph.members[id_] = tuple(_among(members, member) for member in _a(list, get("members")))
                _require(bool(graph.members[id_]), "an optimised node stands for nothing")
        return graph


def _check_fit(node: Node, reshaped: bool) -> None:
    """What the analyses take for granted. The passes drop reshapes, so an optimised op's operands need not fit it."""
    operands = [node.graph.held(edge) for edge in node.edges]
    if node.is_leaf:
        _require(len(node.outputs) == 1, f"the leaf {node.id} does not have one value")
    elif node.op in ELEMENTWISE and node.outputs and not reshaped:
        shape = node.outputs[0].shape
        fits = len(node.outputs) == 1 and np.broadcast_shapes(shape, *(held.shape for held in operands)) == shape
        chooses = node.op != "where" or (len(operands) == 3 and operands[0].dtype == bool)
        _require(bool(operands) and fits and chooses, f"the inputs of node {node.id} do not fit {node.op}")


def _read_value(record: Any) -> Held:
    shape = tuple(_among(range(2**40), length) for length in _a(list, _a(dict, record)["shape"]))
    _require(record["dtype"] in _DTYPES and len(shape) <= _MOST_AXES, "a value has an unknown dtype or too many axes")
    _require(math.prod(length or 1 for length in shape) < 2**48, f"a value has the impossible shape {shape}")
    dtype = np.dtype(record["dtype"])
    if "data" in record:
        data = base64.b64decode(_a(str, record["data"]), validate=True)
        _require(dtype.kind != "O" and len(data) == math.prod(shape) * dtype.itemsize, "a value's data does not fit it")
        array: Array = np.frombuffer(data, dtype.newbyteorder("<")).astype(dtype).reshape(shape)
        array.flags.writeable = False
        return array
    known = preview = None
    if "statistics" in record:
        *floats, zeros, nonfinite = record["statistics"]
        known = Statistics._make([*(_a(float, value) for value in floats), _a(int, zeros), _a(int, nonfinite)])
    if "preview" in record:
        _require("data" in _a(dict, record["preview"]), "a preview holds no data")
        preview = whole(_read_value(record["preview"]))
    return Summary(shape, dtype, known, preview)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _a(kind: type[_Kind], value: Any) -> _Kind:
    _require(type(value) is kind, f"it has a {type(value).__name__} where a {kind.__name__} belongs")
    return value


def _among(allowed: Collection[int], value: Any) -> int:
    _require(_a(int, value) in allowed, f"the number {value} is out of range")
    return value


def _at(table: list[_Kind] | tuple[_Kind, ...], row: Any) -> _Kind:
    return table[_among(range(len(table)), row)]


def _texts(record: Any) -> dict[str, str]:
    return {key: _a(str, value) for key, value in _a(dict, record).items()}


def _edge(graph: Graph, record: Any) -> Edge:
    id_, port = _a(list, record)
    return id_, _among(range(len(graph[_among(graph.ids, id_)].outputs)), port)
