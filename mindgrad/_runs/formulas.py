"""The arithmetic of a run, written out. Formulas are read off the ops that ran, so they cannot disagree with them."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mindgrad._runs.graph import Edge, Graph, Node
from mindgrad._runs.snapshot import Contribution, Snapshot
from mindgrad._runs.values import Held, whole
from mindgrad._runs.wording import capped, shortened, spelled

_COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(6)
_INFIX = {
    "add": ("+", _SUM),
    "sub": ("−", _SUM),
    "mul": ("·", _PRODUCT),
    "div": ("/", _PRODUCT),
    "matmul": ("@", _PRODUCT),
    "less": ("<", _COMPARISON),
    "less_equal": ("≤", _COMPARISON),
    "greater": (">", _COMPARISON),
    "greater_equal": ("≥", _COMPARISON),
    "equal": ("==", _COMPARISON),
    "not_equal": ("≠", _COMPARISON),
}
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
_LOWERED = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
RESULT_FIRST = ("max_pool2d", "normalize")  # their other outputs are indices or statistics, which a name does not mean
_MOST_OPS = 24  # in one formula; deeper terms are left as "…"
_MOST_TERMS = 6


class Equation(NamedTuple):
    """`left relation symbols = numbers = result`. Parts that would repeat their neighbour are empty."""

    left: str
    relation: str
    symbols: str
    numbers: str
    result: str
    note: str = ""

    def __str__(self) -> str:
        right = " = ".join(part for part in (self.symbols, self.numbers, self.result) if part)
        return f"{self.left} {self.relation} {right}" + (f"   ({self.note})" if self.note else "")


class _Term(NamedTuple):
    text: str
    binding: int = _ATOM

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


class Formulas:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._slots = snapshot.filled_from

    def symbol(self, edge: Edge) -> str:
        """A forward value's name, or its op with its number as a subscript."""
        forward, (id_, port) = self.snapshot.forward, edge
        name, outputs = forward.names.get(id_), len(forward.outputs[id_])
        if name and outputs > 1 and len(parts := name.split(", ")) == outputs:
            return parts[port]
        if not name and forward.ops[id_] == "constant" and math.prod(forward.held(edge).shape) <= 4:
            return spelled(forward.held(edge))
        several = outputs > 1 and (port > 0 or forward.ops[id_] not in RESULT_FIRST)
        op, _, position = self.snapshot.op_info(id_).rpartition("-")
        return shortened(name or op + position.translate(_LOWERED), 32) + (f"[{port}]" if several else "")

    def _symbols_around(self, node: Node) -> Callable[[Edge], str]:
        """In `h = tanh(h)` two values have one name, so the later one is primed."""
        clash = node.name is not None and any(node.graph.names.get(source) == node.name for source in node.inputs)
        return lambda edge: self.symbol(edge) + ("′" if clash and edge[0] == node.id else "")

    def forward(self, node: Node) -> Equation:
        symbol = self._symbols_around(node)
        left = ", ".join(symbol((node.id, port)) for port in range(min(len(node.outputs), _MOST_TERMS)))
        result = ", ".join(map(spelled, node.outputs[:_MOST_TERMS])) if node.outputs else "failed"
        if node.is_leaf:
            return Equation(self.snapshot.label(node.id), "=", "", "", result)
        symbols = _apply(node, [_signed(symbol(edge)) for edge in node.edges[: _MOST_TERMS + 1]])
        numbers = _apply(node, [_number(node.graph.held(edge)) for edge in node.edges[: _MOST_TERMS + 1]])
        if not node.outputs:
            shapes = [_Term(str(node.graph.held(edge).shape)) for edge in node.edges[: _MOST_TERMS + 1]]
            left, numbers = self.snapshot.label(node.id), _apply(node, shapes)
        return _equation(left, "=", symbols.text, numbers.text, result)

    def instruction(self, node: Node) -> Equation:
        """One bprop op, on its own."""
        terms = [_number(node.graph.held(edge)) for edge in node.edges[: _MOST_TERMS + 1]]
        numbers = "" if node.is_leaf else _apply(node, terms).text
        return _equation(node.name or node.op, "=", "", numbers, ", ".join(map(spelled, node.outputs[:_MOST_TERMS])))

    def backward(self, node: Node) -> list[Equation]:
        """What the node's rule gives each input, and the sum that this joins."""
        snapshot, symbol = self.snapshot, self._symbols_around(node)
        given = {
            holder: (node.id, port)
            for port in range(len(node.outputs))
            if (holder := snapshot.holders.get((node.id, port)))
        }

        def by_name(edge: Edge) -> _Term | None:
            if edge in given:
                return _Term(f"∂L/∂{symbol(given[edge])}")
            if edge[0] in self._slots:
                return _signed(symbol(self._slots[edge[0]]))
            return _Term(name) if (name := snapshot.bprop.names.get(edge[0])) else None

        def by_value(edge: Edge) -> _Term | None:
            if edge in given:
                return _number(snapshot.forward.grads[given[edge]])
            return _number(snapshot.bprop.held(edge)) if edge[0] in self._slots else by_name(edge)

        equations = []
        for share in snapshot.rules.get(node.id, [])[:_MOST_TERMS]:
            target = node.edges[share.position]
            shared = len(snapshot.shares[target]) > 1
            symbols, numbers = (_expand(snapshot.bprop, share.value, leaf, node.id) for leaf in (by_name, by_value))
            result = spelled(snapshot.given(share))
            note = f"sum so far: {spelled(self.running_total(share))}" if shared else ""
            equations.append(
                _equation(f"∂L/∂{symbol(target)}", "+=" if shared else "=", symbols, numbers, result, note)
            )
        return equations

    def total(self, node: Node) -> list[Equation]:
        """How the node's own gradient came about: the seed, a sum over its uses, and what `.grad` already held."""
        snapshot, edge = self.snapshot, (node.id, 0)
        grad, shares = snapshot.forward.grads.get(edge), snapshot.shares.get(edge, [])
        if grad is None:
            return []
        name, equations = self._symbols_around(node)(edge), []
        hooked = ", then its hook" if "hook" in node.tags else ""
        if edge in snapshot.roots and not shares:
            equations.append(Equation(f"∂L/∂{name}", "=", "", "", spelled(grad), f"the seed: L is {name}{hooked}"))
        elif len(shares) > 1 or hooked or node.is_leaf:
            terms = [_number(snapshot.given(share)) for share in shares[: _MOST_TERMS + 1]]
            numbers, note = terms[0].text if terms and hooked else "", ""
            if len(shares) > 1:
                numbers = " + ".join(capped([term.within(_ATOM) for term in terms], _MOST_TERMS))
                note = f"one term for each of {len(shares):,} uses"
            numbers = f"hook({numbers})" if hooked else numbers
            equations.append(_equation(f"∂L/∂{name}", "=", "", numbers, spelled(grad), note))
        if (earlier := snapshot.earlier.get(node.id)) is not None:
            before, now = whole(earlier), whole(grad)
            with np.errstate(all="ignore"):
                result = spelled(None if before is None or now is None else np.asarray(before + now))
            numbers = f"{spelled(earlier)} + {_number(grad).within(_ATOM)}"
            equations.append(Equation(f"{name}.grad", "=", "", numbers, result, ".grad was not cleared, so this adds"))
        return equations

    def running_total(self, share: Contribution) -> Held | None:
        total = self.snapshot.sum_after(share)
        if total == share.value:
            return self.snapshot.given(share)
        return total and self.snapshot.bprop.held(total)


def _equation(left: str, relation: str, symbols: str, numbers: str, result: str, note: str = "") -> Equation:
    return Equation(left, relation, symbols, "" if numbers in (symbols, result) else numbers, result, note)


def _signed(text: str) -> _Term:
    return _Term(text, _SUM if text.startswith("−") else _ATOM)


def _number(held: Held) -> _Term:
    return _signed(spelled(held))


def _expand(graph: Graph, edge: Edge, leaf: Callable[[Edge], _Term | None], origin: int) -> str:
    allowance = _MOST_OPS

    def term(edge: Edge) -> _Term:
        nonlocal allowance
        node = graph[edge[0]]
        if known := leaf(edge):
            return known
        if node.is_leaf or node.origin != origin:
            return _number(graph.held(edge))
        allowance -= 1
        if allowance < 0:
            return _Term("…")
        applied = _apply(node, [term(source) for source in node.edges[: _MOST_TERMS + 1]])
        return _Term(f"{applied.within(_ATOM)}[{edge[1]}]") if len(node.outputs) > 1 else applied

    return term(edge).text


def _apply(node: Node, terms: list[_Term]) -> _Term:
    op, attributes = node.op, node.operation.attributes if node.operation else {}
    if op == "mul" and len(terms) == 2 and node.edges[0] == node.edges[1] and node.origin is not None:
        op, terms = "square", terms[:1]
    if op in _INFIX and len(terms) == 2:
        sign, binding = _INFIX[op]
        left = terms[0].text if terms[0].text.startswith("−") and " " not in terms[0].text else terms[0].within(binding)
        return _Term(f"{left} {sign} {terms[1].within(binding + 1)}", binding)
    if op == "pow" and len(terms) == 2:
        return _Term(f"{terms[0].within(_ATOM)}^{terms[1].within(_ATOM)}", _POWER)
    if len(terms) == 1:
        (term,) = terms
        if op == "neg":
            return _Term(f"−{term.within(_POWER)}", _SUM)
        if op in ("square", "powi"):
            base = f"({term.text})" if "/" in term.text else term.within(_ATOM)
            return _Term(base + attributes.get("n", "2").translate(_RAISED), _POWER)
        if op == "transpose" and _swaps_last_two(attributes.get("axes", "")):
            return _Term(f"({term.text})ᵀ" if "/" in term.text else f"{term.within(_ATOM)}ᵀ", _POWER)
        if op == "identity":
            return term
    if op == "call" and terms:
        return _Term(f"{terms[0].text}({', '.join(term.text for term in terms[1:])})")
    arguments = capped([term.text for term in terms], _MOST_TERMS)
    if op in ("reshape", "broadcast_to", "sum_to", "cast", "transpose"):
        arguments += attributes.values()
    return _Term(f"{op}({', '.join(arguments)})")


def _swaps_last_two(axes: str) -> bool:
    rank = axes.count(",") + 1
    return axes == str((*range(rank - 2), rank - 1, rank - 2))
