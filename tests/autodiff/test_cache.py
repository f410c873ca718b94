import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mindgrad as mg


@pytest.fixture(autouse=True)
def empty_cache():
    mg.clear_cache()
    yield
    mg.set_context(backward="auto")


def counts():
    info = mg.cache_info()["bprop"]
    return info["misses"], info["hits"], info["direct"]


def repeated(x, times):
    for _ in range(times):
        x = mg.sin(x)
    return x


def test_numbers_and_indices_are_slots():
    for step in range(4):
        x = mg.tensor(np.arange(5.0), requires_grad=True)
        (x[step] * (step + 0.5) + x[np.array([step + 1])].sum()).backward()
        assert x.grad.numpy().tolist() == [step + 0.5 if i == step else float(i == step + 1) for i in range(5)]
    assert counts() == (1, 3, 0)


def test_wiring_is_part_of_the_key():
    a, b = mg.tensor(2.0), mg.tensor(5.0)
    for _ in range(2):
        assert [g.item() for g in mg.grad(lambda a, b: (a + b) * a, (0, 1))(a, b)] == [9, 2]
        assert [g.item() for g in mg.grad(lambda a, b: (a + b) * b, (0, 1))(a, b)] == [5, 12]
    assert counts() == (2, 2, 0)


def test_a_constant_used_twice_is_not_mistaken_for_two():
    c, d = mg.tensor(2.0), mg.tensor(7.0)
    slope = mg.grad(lambda x, p, q: x * p + x * q)
    assert [slope(1.0, *pair).item() for pair in [(c, c), (c, d), (d, d), (d, c)]] == [4, 9, 14, 9]


def test_both_arms_of_a_branch_stay_cached():
    slope = mg.grad(lambda x: x * x if x > 0 else mg.exp(x))
    assert_allclose([slope(x).item() for x in (1.0, -1.0, 2.0, -2.0)], [2, np.exp(-1), 4, np.exp(-2)])
    assert counts() == (2, 2, 0)


def test_structure_that_never_settles_goes_direct_and_comes_back():
    slope = mg.grad(repeated)
    for times in range(1, 13):
        slope(1.0, times)
    assert counts() == (8, 0, 4)
    slope(1.0, 12)
    slope(1.0, 12)
    assert counts() == (9, 1, 4)


def test_graph_mode_always_caches_within_a_bound():
    mg.set_context(backward="graph")
    for times in range(1, 41):
        mg.grad(repeated)(1.0, times)
    assert counts() == (40, 0, 0) and mg.cache_info()["bprop"]["entries"] == 16


def test_direct_mode_keeps_nothing():
    mg.set_context(backward="direct")
    assert [mg.grad(mg.sin)(0.0).item() for _ in range(3)] == [1, 1, 1]
    assert counts() == (0, 0, 3) and mg.cache_info()["bprop"]["entries"] == 0


def test_forward_passes_wait_and_finish_in_any_order():
    w = mg.tensor(1.0, requires_grad=True)
    losses = [w * w * scale for scale in (1.0, 10.0, 100.0)]
    for index, expected in [(2, 200), (0, 2), (1, 20), (2, 200)]:
        w.grad = None
        losses[index].backward()
        assert w.grad.item() == expected


def test_a_cell_takes_its_entries_with_it():
    kept, dropped, cleared = (mg.nn.Dense(2, size) for size in (1, 2, 3))
    for net in (kept, dropped, cleared):
        net(np.ones((1, 2))).sum().backward()
    del net, dropped
    gc.collect()
    assert mg.cache_info()["bprop"]["entries"] == 2
    mg.clear_cache(cleared)
    kept(np.ones((1, 2))).sum().backward()
    assert mg.cache_info()["bprop"]["entries"] == 1 and counts() == (3, 1, 0)


def test_declared_varying_shapes_go_direct():
    net = mg.nn.Dense(2, 1)
    net.set_inputs((None, 2))
    mg.grad(net)(np.ones((3, 2), np.float32))
    assert counts() == (0, 0, 1)


def test_the_inference_cache_is_bounded():
    for size in range(20_000):
        mg.reshape(mg.tensor(np.zeros((0, 1))), (size, 0))
    assert mg.cache_info()["inference"]["entries"] <= 8192


@pytest.mark.parametrize("options", [{"backward": "fast"}, {"threads": 0}, {"device_target": "GPU"}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mg.set_context(**options)
