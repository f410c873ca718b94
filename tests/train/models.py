import numpy as np

import mindgrad as mg
from mindgrad import nn


def mlp():
    return nn.SequentialCell(nn.Dense(6, 8), nn.Tanh(), nn.Dense(8, 3))


def noisy_mlp():
    return nn.SequentialCell(nn.Dense(6, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(p=0.25), nn.Dense(8, 3))


def session_of(make=mlp, optimizer=lambda weights: nn.Adam(weights, 0.01), seed=0, **options):
    """A session, and the network and optimiser in it."""
    mg.manual_seed(seed)
    net = make()
    optimizer = optimizer(net.trainable_params())
    return mg.TrainSession(net, nn.CrossEntropyLoss(), optimizer, **options), net, optimizer


def batch(seed, rows=8, shape=(6,)):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, *shape)).astype(np.float32), rng.integers(0, 3, rows)


def bits(tensors):
    return {name: tensor.numpy().tobytes() for name, tensor in tensors.items()}
