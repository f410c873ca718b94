"""Gives forward nodes the names and the source lines that they have in the user's code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mindgrad._runs.graph import LEAVES, NO_TAGS, Graph
from mindgrad._runs.sources import Site, site_at

Frames = tuple[tuple[Any, int], ...]  # code and bytecode offset, innermost first


def name_nodes(graph: Graph, frames: Sequence[Frames], transforms: Sequence[tuple[Any, int]], own: Frames) -> None:
    """A `name=` wins, then the variable that a value was assigned to, then the one that it was read from.

    `transforms` are the places where `grad` or its like was called, and `own` that of this run's backward pass.
    """
    sites = _resolve(
        frames,
        {(id(code), offset) for code, offset in (*transforms, *own[:1])},
        (id(own[0][0]), own[0][1]) if own else None,
    )
    graph.sources.update((id_, site.source) for id_, site in enumerate(sites) if site.source)
    calls = _calls(graph, sites)
    names = graph.names
    for site, ids in calls:
        if site.target:
            period = _period(graph, ids) if len(ids) > 1 else 1
            for id_ in ids[period - 1 :: period]:
                names.setdefault(id_, site.target)
    # A leaf that an op made of its operand, or met for the first time, has the site of that op and not its own.
    of_ops = {site.source for site in {id(site): site for site, _ in calls}.values()}
    for id_ in [id_ for id_, op in enumerate(graph.ops) if op == "input"]:
        site = sites[id_]
        if site.target and site.source not in of_ops and not graph.tags.get(id_, NO_TAGS) & _BORROWED_SITE:
            names.setdefault(id_, site.target)
    for site, ids in calls:
        if (site.receiver or any(site.operands)) and _may_lack_names(graph, site, ids):
            _name_operands(graph, site, ids)
    for id_ in sorted((id_ for id_, tags in graph.tags.items() if "argument" in tags), reverse=True):
        if id_ in names and graph.inputs[id_]:
            names.setdefault(graph.inputs[id_][0][0], names[id_])


def _calls(graph: Graph, sites: list[Site]) -> list[tuple[Site, list[int]]]:
    """The ops that each expression made in a row."""
    calls: list[tuple[Site, list[int]]] = []
    last = None
    for id_ in graph.op_ids:
        if sites[id_] is last:
            calls[-1][1].append(id_)
        else:
            last = sites[id_]
            calls.append((last, [id_]))
    return calls


def _may_lack_names(graph: Graph, site: Site, ids: list[int]) -> bool:
    """A quick way past the commonest case in a long graph: an operator on variables that are already named."""
    if len(ids) > 1 or site.callee is not None:
        return True
    for (source, _), name in zip(graph.inputs[ids[0]], site.operands, strict=False):
        if name and source not in graph.names:
            return True
    return False


_BORROWED_SITE = frozenset({"adopted", "argument"})


def _resolve(frames: Sequence[Frames], transforms: set[tuple[int, int]], own: tuple[int, int] | None) -> list[Site]:
    known: dict[Any, Site] = {(): Site(None)}
    sites = []
    for stack in frames:
        key = stack and (id(stack[0][0]), stack[0][1], id(stack[-1][0]), stack[-1][1])
        site = known.get(key)
        if site is None:
            site = site_at(*stack[0])
            # `y = f(x)` names what `f` returns; `g = grad(f)(x)` does not.
            if key[:2] == own:
                site = site._replace(target=None)
            elif site.returned and len(stack) > 1 and key[2:] not in transforms:
                caller = site_at(*stack[1])
                site = site if "," in (caller.target or "") else site._replace(target=caller.target)
            known[key] = site
        sites.append(site)
    return sites


def _period(graph: Graph, ids: list[int]) -> int:
    """How many ops one evaluation of an expression made, given all that it made in a row."""
    ops = [(graph.ops[id_], scope and scope.name) for id_ in ids for scope in [graph.scopes.get(id_)]]
    return next(p for p in range(1, len(ops) + 1) if len(ops) % p == 0 and ops[p:] == ops[:-p])


def _name_operands(graph: Graph, site: Site, ids: list[int]) -> None:
    written = [id_ for id_ in ids if "implicit" not in graph.tags.get(id_, NO_TAGS)]
    if not written:
        return
    period = _period(graph, written) if len(written) > 1 else 1
    for id_ in written[::period]:
        inputs, op = graph.inputs[id_], graph.ops[id_]
        if site.receiver is not None and site.callee == op:
            operands = (site.receiver, *site.operands)
        elif site.receiver in (None, "self") and (period == 1 or len(site.operands) == 1):
            operands = site.operands
        else:
            continue
        if site.callee is None and op in ("powi", "slice", "take"):
            operands = operands[:1]
        elif site.callee is None and len(operands) == 2 and len(inputs) != 2:
            continue
        for (source, _), name in zip(inputs, operands, strict=False):
            if "implicit" in graph.tags.get(source, NO_TAGS):
                source = graph.inputs[source][0][0]
            unsure = site.callee not in (None, op) and graph.ops[source] not in LEAVES
            if name and "," not in name and not unsure and len(graph.outputs[source]) == 1:
                graph.names.setdefault(source, name)
