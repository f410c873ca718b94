"""How two runs differ, node by node."""

from __future__ import annotations

from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Literal

import numpy as np

from mindgrad._runs.graph import Node
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.values import Held, rms, whole
from mindgrad._runs.wording import spelled

_LONGEST_ALIGNED = 2000  # aligning is quadratic, so a longer middle is compared in order


@dataclass(frozen=True)
class Difference:
    """`node` is in the later run, and None for one that was removed."""

    kind: Literal["op", "added", "removed", "shape", "value", "grad"]
    node: Node | None
    label: str
    before: str
    after: str


def differences(before: Snapshot, after: Snapshot) -> list[Difference]:
    """Changes of structure come first."""
    found = []
    for old_id, new_id in _aligned(before.forward.ops, after.forward.ops):
        if new_id is None:
            assert old_id is not None
            found.append(Difference("removed", None, before.label(old_id), before.forward.ops[old_id], ""))
            continue
        new, label = after.forward[new_id], after.label(new_id)
        if old_id is None:
            found.append(Difference("added", new, label, "", new.op))
            continue
        old = before.forward[old_id]
        if old.op != new.op:
            found.append(Difference("op", new, label, old.op, new.op))
        elif (old.shape, old.dtype) != (new.shape, new.dtype):
            found.append(Difference("shape", new, label, f"{old.shape} {old.dtype}", f"{new.shape} {new.dtype}"))
        elif new.outputs:
            if not same(old.outputs[0], new.outputs[0]):
                found.append(Difference("value", new, label, spelled(old.outputs[0]), spelled(new.outputs[0])))
            grads = old.graph.grads.get((old_id, 0)), new.graph.grads.get((new_id, 0))
            if not same(*grads):
                found.append(Difference("grad", new, label, *("none" if g is None else spelled(g) for g in grads)))
    return sorted(found, key=lambda difference: difference.kind in ("value", "grad"))


def same(a: Held | None, b: Held | None) -> bool:
    first, second = whole(a), whole(b)
    if first is None or second is None:
        return rms(a) == rms(b)
    return bool(np.array_equal(first, second, equal_nan=True))


def _aligned(old: list[str], new: list[str]) -> list[tuple[int | None, int | None]]:
    if old == new or max(len(old), len(new)) > _LONGEST_ALIGNED:
        blocks = [(0, len(old), 0, len(new))]
    else:
        blocks = [opcode[1:] for opcode in SequenceMatcher(None, old, new, autojunk=False).get_opcodes()]
    return [
        (i + step if i + step < i_end else None, j + step if j + step < j_end else None)
        for i, i_end, j, j_end in blocks
        for step in range(max(i_end - i, j_end - j))
    ]
