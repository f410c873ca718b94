import numpy as np
import pytest

import mindgrad as mg


def draws():
    return mg.rand(2).tolist(), mg.randn(2).tolist(), mg.nn.Dense(2, 1).weight.tolist(), mg.rand(2).tolist()


def test_a_seed_repeats_and_the_next_seed_shares_nothing():
    runs = []
    for seed in (0, 0, 1):
        mg.manual_seed(seed)
        runs.append(draws())
    assert runs[0] == runs[1]
    assert not any(drawn in runs[0] for drawn in runs[2])


def test_a_replay_draws_what_eager_code_draws():
    def noisy(x):
        return mg.dropout(x) + mg.randn(8)

    runs = []
    for function in (noisy, traced := mg.jit(noisy)):
        mg.manual_seed(3)
        runs.append([tuple(function(mg.ones(8)).tolist()) for _ in range(6)])
    assert runs[0] == runs[1] and len(set(runs[1])) == 6 and traced.why_eager is None


def test_discrete_draws():
    mg.manual_seed(0)
    shares = lambda x: np.bincount(x.numpy().ravel()) / x.size  # noqa: E731
    assert shares(mg.randint(1, 4, (9000,))) == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3], abs=0.02)
    assert shares(mg.multinomial([1, 0, 3], 9000)) == pytest.approx([0.25, 0, 0.75], abs=0.02)
    assert shares(mg.bernoulli(mg.full(9000, 0.2)).long()) == pytest.approx([0.8, 0.2], abs=0.02)
    assert sorted(mg.multinomial([1, 0, 3, 2], 3, replacement=False).tolist()) == [0, 2, 3]
    order = mg.randperm(20).tolist()
    assert order != sorted(order) == list(range(20))


def test_dropout_passes_the_gradient_through_its_mask():
    mg.manual_seed(0)
    y, slope = mg.value_and_grad(lambda x: mg.dropout(x, 0.25))(mg.ones(4000))
    assert y.tolist() == slope.tolist() and set(y.tolist()) == {0, 4 / 3}
    assert y.mean().item() == pytest.approx(1, abs=0.03)


def test_gradients_flow_to_the_parameters_of_a_distribution():
    y, (of_loc, of_scale) = mg.value_and_grad(mg.normal, (0, 1))(1.0, 2.0)
    assert (of_loc.item(), of_scale.item()) == pytest.approx((1, (y.item() - 1) / 2))


@pytest.mark.parametrize("draw, variance", [(mg.rand, 1 / 12), (mg.randn, 1)])
def test_each_position_varies_from_draw_to_draw(draw, variance):
    mg.manual_seed(0)
    covariance = np.cov([draw(3).numpy() for _ in range(3000)], rowvar=False)
    np.testing.assert_allclose(covariance / variance, np.eye(3), atol=0.1)
