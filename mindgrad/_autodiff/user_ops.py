"""`mg.primitive`: a user's op, from a NumPy function and its rules."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mindgrad import _core
from mindgrad._autodiff.callouts import CallOut, call, checked, sealed
from mindgrad._autodiff.tree import flatten, unflatten
from mindgrad._core import Op, Tensor
from mindgrad._ops.axes import broadcasts_to
from mindgrad._ops.primitive import Rule, RuleSet, parameters_of, registry
from mindgrad._ops.shapes import sum_to


def primitive(
    name: str, function: Callable[..., Any] | None = None, /, *, pure: bool = False, **rules: Rule | None
) -> Any:
    """Make an op from `function`, which takes and returns NumPy arrays, and one rule per input, in order.

    A rule's parameters name what it needs: `g` (the output's gradient), `out`, any input, or the `_shape` or `_dtype`
    of one of those. Only that is kept for the backward pass. None in place of a rule means no gradient. Rules get
    tensors; write them with mindgrad's ops and the op can be differentiated to any order.

    Rules are called on every backward pass. With `pure=True` you promise that they and `function` depend on their
    arguments alone; the rules are then traced once and replayed without Python. Without `function`, this is a
    decorator. If `name` is a built-in kernel such as "exp", calling it on tensors runs that kernel with your rules.
    """
    if not isinstance(name, str):
        raise TypeError('primitive: the name comes first, as in primitive("cube", lambda x: x**3, x=rule)')
    _check_rules(name, rules)
    if function is not None:
        return _new_op(name, function, pure, rules)
    built_in = _new_op(name, None, pure, rules) if _core.has_kernel(name) else None

    def decorate_or_apply(*given: Any) -> Any:
        if built_in is None or (len(given) == 1 and callable(given[0])):
            return _new_op(name, given[0], pure, rules)
        return built_in(*given)

    return decorate_or_apply


def _new_op(name: str, function: Callable[..., Any] | None, pure: bool, rules: dict[str, Rule | None]) -> Op:
    if function is not None and not callable(function):
        raise TypeError(f"primitive {name}: got {type(function).__name__} as its function; pass one that takes arrays")
    constant = [position for position, rule in enumerate(rules.values()) if rule is None]
    op = Op(
        name,
        arity=len(rules),
        casts="float",
        uncast=constant,
        no_gradient=constant,
        rule=_UserRules(name, rules, pure),
        kernel=name if function is None else None,
        function=function,
        pure=pure or function is None,
    )
    op.__dict__.update(rules=rules, __doc__=getattr(function, "__doc__", None), __name__=name, by_user=True)
    registry._users[name] = op.tier
    return op


def _check_rules(name: str, rules: dict[str, Rule | None]) -> None:
    if not rules:
        raise TypeError(f"primitive {name}: has no inputs; give one keyword per input, as in x=lambda g, x: g * 2 * x")
    if clash := {"g", "out"} & set(rules):
        raise ValueError(
            f"primitive {name}: an input cannot be called {clash.pop()}, as rules use that name; rename it"
        )
    known = {"g", *(value + facet for value in (*rules, "out") for facet in ("", "_shape", "_dtype"))}
    for input_, rule in rules.items():
        if rule is None:
            continue
        if not callable(rule):
            raise TypeError(f"primitive {name}: the rule for {input_} is {rule!r}; give a function, or None")
        if unknown := [parameter for parameter in parameters_of(rule) if parameter not in known]:
            raise ValueError(
                f"primitive {name}: the rule for {input_} asks for {unknown[0]}; "
                f"a rule can ask for g, out, {', '.join(rules)}, and their _shape and _dtype"
            )


def _fitted(culprit: str, result: Any, shape: tuple[int, ...], dtype: Any, out_shape: tuple[int, ...]) -> Tensor:
    """A rule's result, summed back over the axes along which its input was broadcast to the output."""
    given = getattr(result, "shape", shape)
    if given != shape and broadcasts_to(shape, given) and broadcasts_to(given, out_shape):
        result = sum_to(result, shape)
    if isinstance(result, Tensor) and (result.shape, result.dtype) == (shape, dtype):
        return result
    return checked(culprit, "that input", result, Tensor(np.zeros(shape, dtype)))


class _UserRules(RuleSet):
    def __init__(self, op: str, rules: dict[str, Rule | None], pure: bool) -> None:
        super().__init__(op, rules, attributes=(), variadic=False, several=False)
        self.pure = pure

    def apply(self, input_: str, rule: Rule, arguments: list[Any], x: Any, outputs: Sequence[Tensor]) -> Any:
        culprit = f"the rule of {self.op} for {input_}"
        fit = functools.partial(_fitted, culprit, shape=x.shape, dtype=x.dtype, out_shape=outputs[0].shape)
        if self.pure:
            return fit(rule(*arguments))
        leaves, structure = flatten(arguments)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        fixed = [None if isinstance(leaf, Tensor) else leaf for leaf in leaves]

        def run(*given: Tensor) -> Sequence[Tensor]:
            values, reads = iter(given), _core.count_reads()
            gradient = fit(rule(*unflatten(structure, [next(values) if leaf is None else leaf for leaf in fixed])))
            return [gradient] if _core.count_reads() == reads else sealed(culprit, given, [gradient])

        return call(_core.box(CallOut(culprit, rule, run)), tensors, like=[x])[0]
