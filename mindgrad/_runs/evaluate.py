"""The values of a captured bprop tape, within the memory budget.

A backward pass drops each value after its last use, and a run would keep them all. For `xs[t]` in a loop, that is two
copies of `xs` for every step.
"""

from __future__ import annotations

import math
from collections import Counter

from mindgrad._core import Capture, Tensor
from mindgrad._runs import budget


def values_of(capture: Capture) -> list[Tensor | None]:
    """Every value if they fit. Otherwise the smallest that do, and None for the rest and for what users' code gave."""
    tape = capture.bprop.tape
    sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in tape.layouts]
    for value in tape.inputs:
        sizes[value] = 0  # the capture holds these already
    if sum(sizes) <= budget.BUDGET:
        return capture.evaluate()
    largest, room = 0, budget.BUDGET
    for size, amount in sorted(Counter(sizes).items()):
        if (room := room - size * amount) < 0:
            break
        largest = size

    # Going backward finds the instructions that a kept value depends on, and the last use of each large value.
    needed, read = [], set[int]()
    for signature, inputs, first, _ in reversed(tape.instructions):
        outputs = range(first, first + len(signature.outputs))
        if any(sizes[value] <= largest or value in read for value in outputs):
            dying = [value for value in (*inputs, *outputs) if sizes[value] > largest and value not in read]
            needed.append((signature, inputs, outputs, dying))
            read.update(inputs)

    values: list[Tensor | None] = [None] * len(sizes)
    for value, tensor in (*zip(tape.inputs, capture.slots, strict=True), *tape.constants.items()):
        values[value] = tensor
    for signature, inputs, outputs, dying in reversed(needed):
        operands = [tensor for value in inputs if (tensor := values[value]) is not None]
        if signature.op.pure and len(operands) == len(inputs):
            values[outputs.start : outputs.stop] = signature.run(operands)
        for value in dying:
            values[value] = None
    gradients = capture.bprop.gradients
    for target, result in zip(capture.bprop.targets, capture.results, strict=True):
        if target is not None and (target, 0) in gradients:
            values[gradients[target, 0]] = result
    return values
