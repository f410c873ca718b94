"""How a Cell finds its members, and what its hooks and modes do to values and gradients."""

import copy
import pickle

import numpy as np
import pytest

import mindgrad as mg
from mindgrad import nn

X = np.linspace(-1, 1, 12).reshape(4, 3)


class Scale(nn.Cell):
    def __init__(self, value=2.0):
        super().__init__()
        self.w = mg.Parameter(np.float32(value))

    def construct(self, x):
        return x * self.w


def mlp():
    mg.manual_seed(0)
    return nn.SequentialCell(
        nn.Dense(3, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Dropout(p=0.3), nn.Dense(5, 2, activation=mg.sin)
    )


def gradients(net, x=X):
    return mg.grad(lambda: (net(x) ** 2).sum(), None, net.trainable_params())()


def test_members_in_plain_containers_are_found_once():
    net = nn.Cell()
    net.blocks, net.heads = [Scale()], {"a": Scale()}
    net.blocks.append(Scale())
    net.again, net.blocks[1].parent = net.blocks[0], net
    assert list(net.state_dict()) == ["blocks.0.w", "blocks.1.w", "heads.a.w"]
    assert net.set_train().heads["a"].training and "..." in repr(net)


def test_a_tied_weight_gets_the_sum_of_its_gradients():
    first, second = Scale(3), Scale()
    second.w = first.w
    net = nn.SequentialCell(first, second)
    assert [g.item() for g in mg.grad(net, None, net.trainable_params())(1.0)] == [6]


def test_assigning_values_keeps_the_parameter():
    cell = Scale()
    w = cell.w
    cell.w = mg.tensor(5.0)
    assert cell.w is w and w.item() == 5


def test_editing_a_sequence_is_seen_by_jit():
    net = nn.SequentialCell(Scale(2), Scale(3))
    traced = mg.jit(net)
    edits = {
        6: lambda: None,
        30: lambda: net.append(Scale(5)),
        70: lambda: net.__setitem__(1, Scale(7)),
        35: lambda: net.__delitem__(0),
        -35: lambda: net[0].register_forward_hook(lambda cell, inputs, output: -output),
    }
    for wanted, edit in edits.items():
        edit()
        assert [traced(mg.tensor(1.0)).item() for _ in range(4)] == [wanted] * 4
    assert [p.name for p in net[1:].get_parameters()] == ["1.w"]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))])
def test_a_copy_trains_apart(duplicate):
    net = mlp()
    twin, before = duplicate(net), net(X).tolist()
    assert twin(X).tolist() == before
    nn.SGD(twin.trainable_params())(gradients(twin))
    assert net(X).tolist() == before != twin(X).tolist()


def test_a_failed_load_changes_nothing():
    net = mlp()
    state, before = {name: value * 0 for name, value in net.state_dict().items()}, net(X).tolist()
    with pytest.raises(ValueError, match=r"4\.bias has shape \(2,\)"):
        net.load_state_dict(state | {"4.bias": np.ones(3)})
    assert net(X).tolist() == before
    net.load_state_dict(state)
    assert not net(X).any()


def test_hooks_run_in_order_until_removed():
    cell = Scale()
    handles = [
        cell.register_forward_pre_hook(lambda cell, inputs: inputs[0] + 1),
        cell.register_forward_hook(lambda cell, inputs, output: output * output),
        cell.register_backward_hook(lambda cell, of_inputs, of_outputs: (of_inputs[0] + 1,)),
        cell.register_backward_hook(lambda cell, of_inputs, of_outputs: (of_inputs[0] * 10,)),
    ]
    assert [y.item() for y in mg.value_and_grad(cell)(2.0)] == [36, 250]
    for handle in handles:
        handle.remove()
    assert [y.item() for y in mg.value_and_grad(cell)(2.0)] == [4, 2]


def test_bprop_sees_keyword_arguments():
    class Product(nn.Cell):
        def construct(self, a, b):
            return a * b

        def bprop(self, a, b, out, dout):
            return dout * 5, dout * 7

    assert mg.grad(lambda x: Product()(mg.tensor(1.0), b=x))(1.0).item() == 7


def test_recompute_keeps_the_mask_and_updates_statistics_once():
    plain, saving = mlp().set_train(), mlp().set_train().recompute()
    found = []
    for net in (plain, saving):
        mg.manual_seed(1)
        found.append([*gradients(net), *gradients(net), net[1].moving_mean, mg.rand(1)])
    for a, b in zip(*found, strict=True):
        np.testing.assert_allclose(a.numpy(), b.numpy(), rtol=1e-5, atol=1e-6)


def test_mixed_precision_keeps_float32_weights_and_gradients():
    exact, half = mlp(), mlp().to_float(mg.float16)
    half.append(Scale(1).to_float(mg.float16))
    assert half(X).dtype == mg.float16 and half[0].weight.dtype == mg.float32
    assert nn.MSELoss()(half(X), X[:, :2]).dtype == mg.float32
    for wanted, found in zip(gradients(exact), gradients(half), strict=False):
        assert found.dtype == mg.float32
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), atol=0.01)


@pytest.mark.parametrize("wrap", [lambda f: f, mg.jit], ids=["eager", "jit"])
def test_a_cast_is_reused_within_a_step_and_never_stale(wrap):
    cell = Scale().to_float(mg.float16)
    cube = wrap(lambda x: cell(cell(cell(x))))
    for w in (2, 3, 1, 4, 2):
        cell.w.set_data(w)
        with mg.no_grad():
            assert cube(mg.tensor(1.0)).item() == w**3
        assert mg.grad(cube, None, cell.w)(mg.tensor(1.0)).item() == 3 * w**2
    mg.clear_cache()
    cell(cell(cell(mg.tensor(1.0))))
    assert mg.cache_info()["cast"] == {"hits": 2, "misses": 1, "entries": 1}


def test_layers_cast_their_inputs():
    net = mlp()
    assert net(X).dtype == net([[1, 2, 3]]).dtype == net(np.ones((1, 3), np.uint8)).dtype == mg.float32
    assert nn.MSELoss()(net(X), X[:, :2]).dtype == mg.float32


def test_varying_shapes_skip_the_cache():
    net = mlp()
    net.set_inputs((None, 3))
    before = mg.cache_info()["bprop"]
    for rows in (1, 2, 3):
        mg.grad(net)(X[:rows])
    after = mg.cache_info()["bprop"]
    assert (after["direct"] - before["direct"], after["misses"]) == (3, before["misses"])


def test_replacing_a_recurrent_weight_is_seen_by_jit():
    net, x = nn.GRU(3, 1), mg.tensor(X[None])
    traced = mg.jit(net)
    for _ in range(3):
        traced(x)
    net.weight_ih_l0 = mg.Parameter(np.ones((3, 3), np.float32))
    assert traced(x)[0].tolist() == net(x)[0].tolist()


def test_pytorchs_positional_bias_is_not_taken_for_weights_of_zero():
    with pytest.raises(TypeError, match="has_bias=False"):
        nn.Dense(2, 2, False)


def test_a_sequence_finds_a_cell_by_name():
    net = nn.SequentialCell({"scale": (scale := Scale())})
    assert net["scale"] is scale
    with pytest.raises(KeyError, match="scale"):
        net["shift"]


@pytest.mark.parametrize("shapes", [((3, 1), (3,)), ((3, 3), (3,)), ((3, 1), (1, 1))])
def test_a_loss_warns_of_a_target_that_broadcasts(shapes):
    with pytest.warns(UserWarning, match="reshape one"):
        nn.MSELoss()(*map(mg.zeros, shapes))


def test_parameters_can_be_frozen_and_thawed_as_in_pytorch():
    net = mlp()
    weights = net.trainable_params()
    for wanted in (False, True):
        for weight in net.parameters():
            weight.requires_grad = wanted
        assert list(map(id, net.trainable_params())) == (list(map(id, weights)) if wanted else [])


def test_a_layer_that_was_never_made_says_so():
    with pytest.raises(TypeError, match=r"ReLU\(\)\(x\)"):
        nn.ReLU(mg.ones(2))


def test_parameters_of_one_name_are_all_listed():
    net = nn.Cell()
    net.parts = []
    net.parts.extend([Scale(), Scale()])
    assert list(net.parameters_dict()) == ["w", "parts.1.w"]
