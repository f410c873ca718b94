"""The names by which a session and its exports know inputs and outputs."""

from __future__ import annotations

from typing import Any

from mindgrad._autodiff.tree import flatten
from mindgrad._core import Tensor
from mindgrad._ops.primitive import parameters_of
from mindgrad.nn import Cell


def input_names(net: Cell, count: int, labelled: bool) -> list[str]:
    """The names in `construct`'s signature, and "label" for the last of a labelled batch."""
    construct: Any = net.construct
    own = list(parameters_of(getattr(construct, "__wrapped__", construct)))
    own = [name for name in own if name not in ("args", "kwargs", "inputs")]
    inputs = count - labelled
    names = own[:inputs] if len(own) >= inputs else ["x"] if inputs == 1 else [f"x_{i}" for i in range(inputs)]
    return [*names, "label" if "label" not in names else "target"] if labelled else names


def named_outputs(outputs: Any) -> dict[str, Tensor]:
    """A dict's own keys; else "output", or "output_0", "output_1" and so on."""
    if isinstance(outputs, Tensor):
        return {"output": outputs}
    if isinstance(outputs, dict) and all(isinstance(value, Tensor) for value in outputs.values()):
        return {str(key): value for key, value in outputs.items()}
    return {f"output_{position}": leaf for position, leaf in enumerate(flatten(outputs)[0])}
