import math
from collections import namedtuple

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import mindgrad as mg


def weight(value, name="w"):
    return mg.Parameter(mg.tensor(np.array(value, float)), name)


def test_derivatives_to_sixth_order():
    f = mg.sin
    for order in range(1, 7):
        f = mg.grad(f)
        assert_allclose([f(0.3).item() for _ in range(3)], math.sin(0.3 + order * math.pi / 2))


def test_levels_are_never_confused():
    x = mg.tensor(3.0, requires_grad=True)
    assert mg.grad(lambda a: a * x)(x).item() == 3
    assert mg.grad(lambda a: a * mg.grad(lambda b: a * b * b)(a))(2.0).item() == 24


def test_results_stay_differentiable_in_what_was_captured():
    w = weight(2)
    slope = mg.grad(lambda x: w * w * x * x)(3.0)
    slope.backward()
    assert w.grad.item() == 24


def test_results_for_the_weights_of_an_outermost_call_are_plain():
    w = weight(2)
    value, (slope,) = mg.value_and_grad(lambda x: w * w * x, None, [w])(3.0)
    assert (value.item(), slope.item(), value.requires_grad, slope.requires_grad) == (12, 12, False, False)
    assert w.grad is None


def test_weights_of_an_inner_call_stay_differentiable():
    w = weight(2)
    inner = mg.grad(lambda: w**3, None, w)
    assert mg.grad(lambda: inner() ** 2, None, w)().item() == 2 * 12 * 12


def test_a_weight_reaches_through_an_argument():
    w = weight(2)
    assert mg.grad(lambda x: x * w, None, w)(w * 3).item() == 12


def test_grad_records_inside_no_grad_and_restores_it():
    w = weight(2)
    with mg.no_grad():
        slope = mg.grad(lambda x: w * x * x)(3.0)
        assert slope.item() == 12 and not slope.requires_grad and not (w * 2).requires_grad
        with mg.enable_grad():
            assert (w * 2).requires_grad


def test_trees_in_and_out():
    Pair = namedtuple("Pair", "a b")
    grads = mg.grad(lambda p: {"u": p["xs"].a * p["xs"].b, "v": [p["y"][0] ** 2]})({"xs": Pair(2, 5.0), "y": [3, None]})
    assert (grads["xs"].a.item(), grads["xs"].b.item(), grads["y"][0].item(), grads["y"][1]) == (5, 2, 6, None)


def test_a_function_may_assign_to_its_argument():
    def f(x):
        x[0] = 0
        x *= x
        return x.sum()

    x = mg.tensor([3.0, 4.0])
    assert mg.grad(f)(x).numpy().tolist() == [0, 8] and x.numpy().tolist() == [3, 4]


def test_vjp_runs_the_function_once():
    calls, w = [], weight([1, 2])
    out, pull, extra = mg.vjp(
        lambda x: (calls.append(1) or x * x * w, x + 1), np.array([3.0, 4.0]), weights=[w], has_aux=True
    )
    for seed in (1.0, 10.0):
        (dx,), (dw,) = pull(np.full(2, seed))
        assert_allclose([dx.numpy(), dw.numpy()], seed * np.array([[6, 16], [9, 16]]))
    assert len(calls) == 1 and not out.requires_grad and extra.numpy().tolist() == [4, 5]


def two_outputs(xp, a, b):
    return xp.tanh(a @ b) * a.sum(), (b * b).sum() * a


A, B = np.random.default_rng(0).normal(size=(2, 3)), np.random.default_rng(1).normal(size=3)


@pytest.mark.parametrize("transform", [mg.jacrev, mg.jacfwd])
def test_jacobians_match_pytorch(transform):
    expected = torch.autograd.functional.jacobian(lambda *x: two_outputs(torch, *x), (torch.tensor(A), torch.tensor(B)))
    got = transform(lambda *x: two_outputs(mg, *x), (0, 1))(A, B)
    for ours, theirs in zip(sum(got, ()), sum(expected, ()), strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-12)
        assert not ours.requires_grad


def test_hessian_and_jvp_match_pytorch():
    given = torch.tensor(A), torch.tensor(B)
    expected = torch.autograd.functional.hessian(lambda *x: two_outputs(torch, *x)[0].sum(), given)
    got = mg.hessian(lambda *x: two_outputs(mg, *x)[0].sum(), (0, 1))(A, B)
    for ours, theirs in zip(sum(got, ()), sum(expected, ()), strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-12)
    _, tangents = torch.func.jvp(lambda *x: two_outputs(torch, *x), given, tuple(x * x for x in given))
    for ours, theirs in zip(mg.jvp(lambda *x: two_outputs(mg, *x), (A, B), (A * A, B * B))[1], tangents, strict=True):
        assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-12)


def test_forward_and_reverse_nest_both_ways():
    assert mg.jvp(mg.grad(lambda x: x**4), 2.0, 1.0)[1].item() == 48
    assert mg.grad(lambda x: mg.jvp(lambda y: y**4, x, x)[1])(2.0).item() == 128
    assert mg.jacfwd(mg.jacfwd(lambda x: x**4))(2.0).item() == 48
    assert mg.jvp(lambda x: mg.tensor(3.0), 2.0, 1.0)[1].item() == 0


def test_gradcheck_accepts_right_rules_and_names_wrong_ones():
    assert mg.gradcheck(lambda a, b: two_outputs(mg, a, b), A, B, order=2)
    wrong = mg.primitive("cube", lambda x: x**3, x=lambda g, x: g * 2 * x * x)
    with pytest.raises(AssertionError, match=r"derivative 1 of cube.*input 0\[1\].*18.*27"):
        mg.gradcheck(wrong, np.array([0.0, 3.0]))
    stiff = mg.primitive("square", np.square, x=lambda g, x: g * 2 * mg.stop_gradient(x))
    with pytest.raises(AssertionError, match="derivative 2"):
        mg.gradcheck(stiff, 1.0, order=2)


def endless(x):
    return mg.grad(endless)(x)


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: mg.grad(mg.sin, 1)(1.0), "grad_position 1.*sin.*1 positional"),
        (lambda: mg.grad(mg.sin, -1), "-1.*from 0"),
        (lambda: mg.grad(mg.sin, None), "nothing to differentiate"),
        (lambda: mg.grad(mg.tensor(1.0)), "function"),
        (lambda: mg.grad(mg.sin)(np.array([1, 2])), "int64.*float"),
        (lambda: mg.grad(lambda x: math.sin(float(x)))(1.0), "float.*item"),
        (lambda: mg.grad(lambda x: x > 0)(1.0), "bool"),
        (lambda: mg.grad(lambda x: None)(1.0), "NoneType"),
        (lambda: mg.grad(mg.sin, has_aux=True)(1.0), "has_aux"),
        (lambda: mg.grad(mg.sin, 0, [mg.tensor(1.0)]), "Parameters"),
        (lambda: mg.grad(mg.sin, 0, [weight(1) * 2])(1.0), "leaf"),
        (lambda: mg.vjp(mg.sin, np.ones(2))[1](np.ones(3)), r"seed.*\(3,\).*\(2,\)"),
        (lambda: mg.vjp(lambda x: (x, x), 1.0)[1](1.0), "one seed per output"),
        (lambda: mg.jvp(mg.sin, np.ones(2), np.ones(3)), r"\(3,\).*\(2,\)"),
        (lambda: mg.grad(mg.grad(mg.grad(lambda x: x @ x)))(1.0), "matmul"),
        (lambda: endless(1.0), "32 deep"),
    ],
)
def test_bad_input_is_named_and_leaves_no_level_open(action, words):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=words):
        action()
    w = weight(3)
    slope = mg.grad(lambda: w * w, None, w)()
    assert slope.item() == 6 and not slope.requires_grad


def test_extras_are_differentiable_for_an_outer_call_only():
    inner = mg.grad(lambda y: (y * y, y**3), has_aux=True)
    assert mg.grad(lambda x: inner(x)[1][0])(2.0).item() == 12
    assert not inner(mg.tensor(2.0, requires_grad=True))[1][0].requires_grad


def test_gradcheck_blames_float32_and_not_the_rules():
    net = mg.nn.Dense(3, 2, weight_init=0.3)
    with pytest.raises(AssertionError, match=r"float32.*to_float"):
        mg.gradcheck(net, np.ones(3))
    assert mg.gradcheck(net.to_float(mg.float64), np.ones(3))


def test_get_all_gives_zeros_for_labels():
    every = mg.ops.GradOperation(get_all=True)
    grads = every(lambda labels, x: x[labels])(mg.tensor([1, 1]), mg.ones(2))
    assert [g.tolist() for g in grads] == [[0, 0], [0, 2]]
    with pytest.raises(TypeError, match="int64"):
        every(lambda labels: labels * 0.5)(mg.tensor([1, 1]))
