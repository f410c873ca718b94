import gc
import warnings
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mindgrad as mg
from mindgrad import _core


def leaf(data):
    return mg.tensor(np.array(data, float), requires_grad=True)


def test_a_value_used_twice_gets_both_gradients():
    x = leaf(0.7)
    (mg.sin(x) * x + x).backward()
    assert_allclose(x.grad.item(), np.cos(0.7) * 0.7 + np.sin(0.7) + 1)


def test_grad_accumulates_until_cleared():
    x = leaf([1, 2])
    y = (x * x).sum()
    y.backward()
    first = x.grad
    y.backward()
    assert_array_equal(x.grad.numpy(), [4, 8])
    assert_array_equal(first.numpy(), [2, 4])
    x.grad = None
    y.backward()
    assert_array_equal(x.grad.numpy(), [2, 4])


def test_grad_can_be_changed_in_place():
    x = leaf([1, 2])
    (x * x).sum().backward()
    x.grad *= 0.5
    x.grad[0] = 7
    x.sum().backward()
    assert_array_equal(x.grad.numpy(), [8, 3])


def test_seed_and_leaf_as_its_own_output():
    x = leaf([1, 2])
    (x * 3).backward([10, 100])
    x.backward(gradient=np.array([1, 1], np.float32))
    assert_array_equal(x.grad.numpy(), [31, 301])


def test_a_leaf_updated_between_two_uses_keeps_both_values():
    w = leaf(2)
    for _ in range(3):
        w.set_data(mg.tensor(2.0))
        w.grad = None
        first = w * w
        w.set_data(mg.tensor(5.0))
        (first + w * w).backward()
        assert w.grad.item() == 14


def test_freeing_the_graph_is_reported_and_harmless():
    x = leaf(2)
    y = mg.exp(x)
    y.backward(retain_graph=False)
    with pytest.raises(RuntimeError, match=r"exp.*retain_graph"):
        y.backward()
    assert_allclose(x.grad.item(), np.exp(2))


def test_values_that_no_rule_reads_are_freed():
    x = leaf(np.ones(100_000))
    before = _core.memory_counts()["live"]
    y = x
    for _ in range(10):
        y = y + 1
    assert _core.memory_counts()["live"] - before < 2 * x.numpy().nbytes


def test_a_long_chain_differentiates_and_frees():
    x = y = leaf(1)
    for _ in range(200_000):
        y = y * 1.0
    y.backward()
    assert x.grad.item() == 1
    del y


def test_a_hook_that_mentions_its_tensor_is_collected():
    def make():
        h = leaf(1) * 2
        h.register_hook(lambda g: g * h)
        return weakref.ref(h)

    reference = make()
    gc.collect()
    assert reference() is None


def test_freezing_and_thawing_keeps_the_leaf():
    w = leaf(3)
    w.register_hook(lambda g: g * 10)
    w.requires_grad = False
    assert not (w * 2).requires_grad
    w.requires_grad = True
    (w * 2).backward()
    assert w.grad.item() == 20


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda: (leaf([1, 2]) * 2).backward(), ValueError, r"\(2,\).*sum"),
        (lambda: (leaf([1, 2]) * 2).backward([1, 2, 3]), ValueError, r"seed.*\(3,\).*\(2,\)"),
        (lambda: mg.tensor(1.0).backward(), RuntimeError, "requires_grad=True"),
        (lambda: (leaf(1) > 0).backward(), TypeError, "bool.*float"),
        (lambda: mg.tensor([1, 2], mg.int64, requires_grad=True), TypeError, "int64.*float"),
        (lambda: leaf(1).backward(create_graph=True), TypeError, "create_graph.*mg.grad"),
        (lambda: leaf(1).__isub__(1), RuntimeError, "no_grad"),
        (lambda: setattr(leaf([1, 2]), "grad", np.ones(3)), ValueError, r"\(2,\).*\(3,\)"),
        (lambda: setattr(leaf(1) * 2, "requires_grad", False), RuntimeError, "detach"),
    ],
)
def test_bad_input_is_named_and_the_next_call_works(action, error, words):
    with pytest.raises(error, match=words):
        action()
    assert mg.grad(lambda x: x * x)(3).item() == 6


def warnings_of(loop):
    gc.collect()
    leaf(1).backward()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loop(leaf(1))
    return [str(warning.message) for warning in caught]


def test_summing_losses_warns_once_naming_the_line():
    def loop(w):
        total = 0
        for _ in range(300):
            loss = w * w
            loss.backward()
            total += loss

    (message,) = warnings_of(loop)
    assert "`total += loss`" in message and f"line {loop.__code__.co_firstlineno + 5}" in message


def test_keeping_losses_warns_once():
    def loop(w):
        losses = []
        for _ in range(300):
            loss = w * w
            losses.append(loss)
            loss.backward()

    (message,) = warnings_of(loop)
    assert "`losses.append(loss)`" in message


def test_a_state_that_is_never_detached_warns():
    def loop(w):
        h = mg.tensor(0.5)
        for _ in range(120):
            h = mg.tanh(h * w)
            h.backward()

    (message,) = warnings_of(loop)
    assert "`h = mg.tanh(h * w)`" in message and "detach" in message


def test_an_ordinary_loop_does_not_warn():
    def loop(w):
        losses = []
        for _ in range(300):
            loss = w * w
            loss.backward()
            losses.append(loss.item())

    assert warnings_of(loop) == []
