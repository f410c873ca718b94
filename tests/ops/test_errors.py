"""Bad input gets an error that names the operation, the shapes or values, and the fix."""

import numpy as np
import pytest

import mindgrad as mg

MISTAKES = {
    "x + mg.ones(4)": ("add", "(2, 3)", "(4,)"),
    "mg.hypot(x, mg.ones(4))": ("hypot", "(2, 3)", "(4,)"),
    "x @ x": ("matmul", "(2, 3)"),
    "mg.tensordot(x, x, 2**62)": ("tensordot", "(2, 3)", "0 to 2"),
    "mg.no_grad(abs)": ("@mg.no_grad()",),
    "mg.grad(lambda net: net(x))(mg.nn.ReLU())": ("grad", "argument 0", "ReLU", "weights="),
    "x.sum(2)": ("sum", "axis 2", "(2, 3)", "-2 to 1"),
    "x.mean((0, -2))": ("mean", "twice"),
    "x.sum(0.5)": ("sum", "whole number"),
    "x[:0].max()": ("max", "(0, 3)"),
    "x.reshape(4, -1)": ("reshape", "(2, 3)", "(4, -1)"),
    "x.reshape(5)": ("reshape", "(2, 3)", "(5,)"),
    "mg.transpose(x, (0, 0))": ("transpose", "once"),
    "x.squeeze(0)": ("squeeze", "(2, 3)"),
    "mg.broadcast_to(x, (2, 4))": ("broadcast_to", "(2, 3)", "(2, 4)"),
    "mg.concatenate([x, x.T])": ("concatenate", "(2, 3)", "(3, 2)"),
    "mg.concatenate([x.sum(), x.sum()])": ("concatenate", "stack"),
    "mg.stack([x, x.T])": ("stack", "(2, 3)", "(3, 2)"),
    "mg.stack([])": ("stack", "at least one"),
    "mg.split(x, 2, 1)": ("split", "(2, 3)", "array_split"),
    "x.split([1, 1], 1)": ("split", "(2, 3)"),
    "mg.pad(x, -1)": ("pad", "non-negative"),
    "x[2]": ("2", "axis 0", "(2, 3)"),
    "x[0, 0, 0]": ("3 indices", "(2, 3)"),
    "x[[0, 1], [0, 3]]": ("3", "axis 1", "(2, 3)"),
    "x[:, [7]]": ("7", "axis 1"),
    "x[0.5]": ("0.5", "integer"),
    "x[x[0]]": ("float64", "astype"),
    "x[x[0] > 0]": ("mask", "(3,)", "(2, 3)"),
    "x[0] = mg.ones(2)": ("(2,)", "(3,)"),
    "x += mg.ones(2, 2, 3)": ("+=", "(2, 2, 3)", "(2, 3)"),
    "n = mg.tensor(0); n += 0.5": ("+=", "int64", "0.0"),
    "n = mg.arange(2); n[0] = mg.ones((), requires_grad=True)": ("int64", "gradient", "float"),
    "x.set_data(x.T)": ("set_data", "(2, 3)", "(3, 2)"),
    "bool(x)": ("(2, 3)", ".any()"),
    "float(x)": ("(2, 3)", ".sum()"),
    "list(x.sum())": ("scalar", ".item()"),
    "x ^ 2": ("^", "**"),
    "x.astype('complex64')": ("complex64", "float32"),
    "mg.arange(3) ** -1": ("pow", "negative"),
    "mg.zeros(2, -1)": ("zeros", "negative"),
    "mg.topk(x, 4)": ("topk", "4", "(2, 3)"),
    "mg.one_hot([3], 3)": ("one_hot", "3", "0 to 2"),
    "mg.one_hot([-1], 3)": ("one_hot", "-1"),
    "mg.einsum('ij,jk', x, x)": ("einsum", "(2, 3)", "j has extents 3 and 2"),
    "mg.einsum('i->i', x)": ("einsum", "one letter for each axis"),
    "mg.linalg.inv(x)": ("inv", "square", "(2, 3)"),
    "mg.linalg.inv(x @ x.T)": ("inv", "singular", "identity"),
    "mg.linalg.cholesky(-mg.eye(2))": ("cholesky", "positive definite"),
    "mg.linalg.solve(mg.eye(3), x)": ("solve", "(3, 3)", "(2, 3)"),
    "mg.conv2d(x, x)": ("conv2d", "(batch, channels, height, width)", "(2, 3)"),
    "mg.conv2d(mg.ones(1, 2, 3, 3), mg.ones(1, 3, 2, 2))": ("conv2d", "(1, 2, 3, 3)", "(1, 3, 2, 2)"),
    "mg.max_pool2d(x[None, None], 3)": ("max_pool2d", "(1, 1, 2, 3)"),
    "mg.dropout(x, 2)": ("dropout", "2"),
    "mg.multinomial([-1, 2], 1)": ("multinomial", "negative"),
    "nn.Dense(4, 2)(x)": ("Dense", "4 features", "(2, 3)"),
    "nn.Dense(0, 2)": ("Dense", "in_channels", "0"),
    "nn.Dense(2, 2, 'zeroes')": ("zeroes", "zeros"),
    "nn.Conv2d(1, 1, 3, padding=1)": ("Conv2d", 'pad_mode="pad"'),
    "nn.BatchNorm1d(2)(x)": ("BatchNorm1d", "2 channels", "(2, 3)"),
    "nn.LayerNorm((2,))(x)": ("LayerNorm", "(2,)", "(2, 3)"),
    "nn.Embedding(3, 2)([-1])": ("Embedding", "-1", "0 to 2"),
    "nn.LSTMCell(3, 2)(x, mg.ones(2, 2))": ("LSTMCell", "(h, c)", "(2, 2)"),
    "nn.GRU(3, 2)(x)": ("GRU", "(steps, batch, features)", "(2, 3)"),
    "nn.MultiheadAttention(3, 2)": ("num_heads=2", "embed_dim=3"),
    "nn.SequentialCell(nn.ReLU)": ("SequentialCell", "ReLU()"),
    "nn.CrossEntropyLoss()(x, [0, 3])": ("cross_entropy", "3", "0 to 2"),
    "nn.CrossEntropyLoss()(x, [0.0, 1.0])": ("cross_entropy", "astype(int)"),
    "nn.CrossEntropyLoss()(x, [[0], [1]])": ("cross_entropy", "(2,)", "(2, 1)"),
    "nn.MSELoss('average')": ("MSELoss", "average", "mean"),
    "nn.Adam([])": ("Adam", "no parameters"),
    "nn.Adam(nn.Dense(1, 1))": ("Adam", "trainable_params()"),
    "nn.SGD([w], -0.1)": ("SGD", "learning_rate", "-0.1"),
    "nn.SGD([w, w])": ("SGD", "twice"),
    "nn.SGD([w])((x, x))": ("SGD", "1 gradients", "2"),
    "nn.SGD([w])((x,))": ("SGD", "weight", "(2,)", "(2, 3)"),
    "nn.SGD([w]).step()": ("backward()",),
    "nn.Module": ("nn.Cell", "construct"),
    "nn.Linear(1, 1)": ("nn.Dense",),
    "type('Net', (nn.Cell,), {'forward': abs})()(x)": ("Net", "forward", "construct"),
}


@pytest.mark.parametrize("code", MISTAKES)
def test_the_message_names_the_cause(code):
    names = {"mg": mg, "nn": mg.nn, "x": mg.ones(2, 3), "w": mg.Parameter(np.ones(2), "weight")}
    with pytest.raises((ValueError, TypeError, IndexError, RuntimeError)) as caught:
        exec(code, names)
    for word in MISTAKES[code]:
        assert word in str(caught.value)
    assert names["x"].tolist() == [[1] * 3] * 2 and names["w"].tolist() == [1, 1]


def test_a_loss_that_compares_everything_with_everything_warns():
    with pytest.warns(UserWarning, match=r"\(3, 1\) and \(3,\) broadcast to \(3, 3\)"):
        mg.nn.MSELoss()(mg.ones(3, 1), mg.ones(3))
