"""Every way of running a generated program gives the same gradients, and PyTorch agrees.

For a long run:  PYTHONPATH=tests python tests/robustness/test_programs.py FIRST_SEED COUNT
"""

import sys
import traceback
import warnings

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from robustness.programs import Ours, Theirs, cast, program

import mindgrad as mg


def by_pytorch(subject, arrays):
    leaves = [torch.tensor(array, requires_grad=True) for array in arrays]
    loss = subject(Theirs(), *leaves)
    loss.backward()
    return [loss.detach().numpy()] + [np.zeros(x.shape) if x.grad is None else x.grad.numpy() for x in leaves]


def by_backward(subject, on, arrays):
    leaves = [mg.tensor(array, requires_grad=True) for array in arrays]
    loss = subject(on, *leaves)
    loss.backward()
    return [loss.numpy()] + [np.zeros(x.shape, x.dtype) if x.grad is None else x.grad.numpy() for x in leaves]


def by_transform(function, arrays):
    loss, grads = mg.value_and_grad(function, tuple(range(len(arrays))))(*map(mg.tensor, arrays))
    return [x.numpy() for x in (loss, *(grads if len(arrays) > 1 else [grads]))]


class AsCell(mg.nn.Cell):
    def __init__(self, function, arrays):
        super().__init__()
        self.function, self.weights = function, [mg.Parameter(array) for array in arrays]

    def construct(self, unused):
        return self.function(*self.weights)


def by_session(session, net, arrays):
    for weight, array in zip(net.weights, arrays, strict=True):
        weight.set_data(array)
    loss = session.step(0.0)
    return [x.numpy() for x in (loss, *session.gradients().values())]


def check(seed):
    subject, on = program(seed), Ours()
    rough = subject.dtype == np.float32 or cast in subject.steps

    def function(*inputs):
        return subject(on, *inputs)

    def agree(way, results, expected, exactly, slack=0):
        for got, want in zip(results, expected, strict=True):
            if got.shape == want.shape and got.tobytes() == want.tobytes():
                continue
            if exactly:
                assert_array_equal(got, want, f"{way}, seed {seed}", strict=True)
            else:
                tolerance = (2e-3 if rough else 1e-9) * max(1, np.abs(want).max(initial=0))
                assert_allclose(got, want, 0, tolerance + slack, err_msg=f"{way}, seed {seed}")

    jitted, net = mg.jit(function), AsCell(function, subject.inputs(0))
    session = mg.TrainSession(net, None, mg.nn.SGD(net.weights))
    for draw in range(5):  # the first builds, the second replays, and the later ones run optimised
        arrays = subject.inputs(draw)
        try:
            mg.set_context(backward="direct")
            direct = by_backward(subject, on, arrays)
        finally:
            mg.set_context(backward="auto")
        agree("cached", by_backward(subject, on, arrays), direct, exactly=True)
        agree("grad", by_transform(function, arrays), direct, exactly=True)
        # Inside a trace, an inner jit or recompute is spliced in, so its gradients are added in another order.
        inlined = any(step.__name__ in ("jitted", "recomputed") for step in subject.steps)
        agree("jit", by_transform(jitted, arrays), direct, exactly=not inlined)
        if subject.traceable:
            agree("session", by_session(session, net, arrays), direct, exactly=not inlined)
        mg.sync()
    assert subject.traceable <= (jitted.why_eager is None), jitted.why_eager
    agree("jit as a node", by_transform(lambda *inputs: jitted(*inputs), arrays), direct, exactly=False)
    with mg.record():
        agree("observed", by_backward(subject, on, arrays), direct, exactly=True)
    # A few programs magnify rounding. What a change in the inputs' last bit does to PyTorch's own result is allowed.
    expected, nudged = (
        by_pytorch(subject, each) for each in (arrays, [np.nextafter(x, 9, dtype=x.dtype) for x in arrays])
    )
    slack = max(np.abs(a - b).max(initial=0) for a, b in zip(expected, nudged, strict=True))
    agree("PyTorch", direct, expected, exactly=False, slack=2 * slack)


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_every_path_agrees(first):
    for seed in range(first, first + 100):
        check(seed)


def test_a_program_that_magnifies_rounding():
    check(57730)


if __name__ == "__main__":
    warnings.simplefilter("error")
    torch.set_num_threads(1)
    first, count, faults = int(sys.argv[1]), int(sys.argv[2]), []
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception:
            faults.append(seed)
            print(f"seed {seed}:", traceback.format_exc(limit=-3), flush=True)
    print(f"{count - len(faults)} of {count} programs agree", *faults)
    sys.exit(bool(faults))
