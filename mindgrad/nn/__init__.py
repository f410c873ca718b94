"""Cells: layers, losses, optimisers and schedules, with MindSpore's names, defaults and formulas."""

from typing import TYPE_CHECKING

from mindgrad.nn._activations import (
    ELU,
    GELU,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
    get_activation,
)
from mindgrad.nn._attention import MultiheadAttention, TransformerEncoder, TransformerEncoderLayer
from mindgrad.nn._basic import Dense, Dropout, Embedding, Flatten, Identity
from mindgrad.nn._cell import Cell
from mindgrad.nn._containers import CellList, SequentialCell, TrainOneStepCell, WithLossCell
from mindgrad.nn._convolution import (
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    Conv1d,
    Conv2d,
    Conv2dTranspose,
    MaxPool1d,
    MaxPool2d,
)
from mindgrad.nn._losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    LossBase,
    MAELoss,
    MSELoss,
    NLLLoss,
    RMSELoss,
    SmoothL1Loss,
    SoftmaxCrossEntropyWithLogits,
)
from mindgrad.nn._normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm
from mindgrad.nn._optimizer import Optimizer
from mindgrad.nn._optimizers import SGD, Adagrad, Adam, AdamWeightDecay, Momentum, RMSProp
from mindgrad.nn._recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from mindgrad.nn._schedules import (
    CosineDecayLR,
    ExponentialDecayLR,
    InverseDecayLR,
    LearningRateSchedule,
    NaturalExpDecayLR,
    PolynomialDecayLR,
    WarmUpLR,
    cosine_decay_lr,
    exponential_decay_lr,
    inverse_decay_lr,
    natural_exp_decay_lr,
    piecewise_constant_lr,
    polynomial_decay_lr,
    warmup_lr,
)

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamWeightDecay",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "Cell",
    "CellList",
    "Conv1d",
    "Conv2d",
    "Conv2dTranspose",
    "CosineDecayLR",
    "CrossEntropyLoss",
    "Dense",
    "Dropout",
    "Embedding",
    "ExponentialDecayLR",
    "Flatten",
    "GRUCell",
    "GroupNorm",
    "HuberLoss",
    "Identity",
    "InverseDecayLR",
    "KLDivLoss",
    "L1Loss",
    "LSTMCell",
    "LayerNorm",
    "LeakyReLU",
    "LearningRateSchedule",
    "LogSigmoid",
    "LogSoftmax",
    "LossBase",
    "MAELoss",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Momentum",
    "MultiheadAttention",
    "NLLLoss",
    "NaturalExpDecayLR",
    "Optimizer",
    "PReLU",
    "PolynomialDecayLR",
    "RMSELoss",
    "RMSProp",
    "RNNCell",
    "ReLU",
    "ReLU6",
    "SequentialCell",
    "SiLU",
    "Sigmoid",
    "SmoothL1Loss",
    "Softmax",
    "SoftmaxCrossEntropyWithLogits",
    "Softplus",
    "Tanh",
    "TrainOneStepCell",
    "TransformerEncoder",
    "TransformerEncoderLayer",
    "WarmUpLR",
    "WithLossCell",
    "cosine_decay_lr",
    "exponential_decay_lr",
    "get_activation",
    "inverse_decay_lr",
    "natural_exp_decay_lr",
    "piecewise_constant_lr",
    "polynomial_decay_lr",
    "warmup_lr",
]

_FROM_PYTORCH = {
    "Module": "Cell, with construct in the place of forward",
    "Linear": "Dense",
    "Sequential": "SequentialCell",
    "ModuleList": "CellList",
    "AdamW": "AdamWeightDecay",
    "RMSprop": "RMSProp",
}


class _OtherName(AttributeError, RuntimeError):
    """A mistake in the program, which `hasattr` still takes for a plain no."""


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        if name in _FROM_PYTORCH:
            raise _OtherName(f"nn.{name} is PyTorch's name; here it is nn.{_FROM_PYTORCH[name]}")
        if name == "Parameter":
            raise _OtherName("nn.Parameter is PyTorch's name; here it is mindgrad.Parameter")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
