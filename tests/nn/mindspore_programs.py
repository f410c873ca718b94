"""Programs that run unchanged on MindSpore and on mindgrad, and the script that records what MindSpore gives.

python tests/nn/mindspore_programs.py      in an environment with mindspore==2.10.0 and numpy<2
"""

import importlib
import json
from collections import OrderedDict
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).with_name("mindspore_results.json")
PROGRAMS = {}


def data(ms, *shape, seed=0):
    return ms.Tensor(np.random.RandomState(seed).uniform(-1, 1, shape).astype(np.float32))


def ints(ms, values):
    return ms.Tensor(np.array(values, np.int32))


def flags(ms, values):
    return ms.Tensor(np.array(values, bool))


def leaves(result):
    return [leaf for item in result for leaf in leaves(item)] if isinstance(result, (tuple, list)) else [result]


def weighed(ms, result):
    floats = [y for y in leaves(result) if y.dtype == ms.float32]
    return sum((y * data(ms, *y.shape, seed=20 + i)).sum() for i, y in enumerate(floats))


def seeded(ms, net):
    for seed, parameter in enumerate(net.trainable_params(), 40):
        parameter.set_data(data(ms, *parameter.shape, seed=seed))
    return net


def evaluated(ms, text, **names):
    helpers = {f.__name__: (lambda *a, f=f, **k: f(ms, *a, **k)) for f in (data, ints, flags)}
    return eval(text, {"ms": ms, "nn": ms.nn, "ops": ms.ops, "OrderedDict": OrderedDict, **helpers, **names})


def layer(text, shape, call="net(x)", train=False):
    """Names, result, gradients, and the state afterwards."""

    def program(ms):
        net, x = seeded(ms, evaluated(ms, text)), data(ms, *shape)
        net.set_train(train)
        result = evaluated(ms, call, net=net, x=x)
        slopes = ms.grad(lambda x: weighed(ms, evaluated(ms, call, net=net, x=x)), 0, net.trainable_params() or None)(x)
        return [p.name for p in net.get_parameters()], result, slopes, net.untrainable_params()

    PROGRAMS[f"{text} on {shape}: {call}{', training' * train}"] = program


def function(text, slope=True):
    def program(ms):
        x = data(ms, 3, 4)
        return evaluated(ms, text, x=x), ms.grad(lambda x: weighed(ms, evaluated(ms, text, x=x)))(x) if slope else []

    PROGRAMS[text] = program


def optimizer(text):
    def program(ms):
        net = seeded(ms, ms.nn.SequentialCell(ms.nn.Dense(3, 3), ms.nn.LayerNorm((3,)), ms.nn.Dense(3, 1)))
        step = evaluated(ms, text, p=net.trainable_params())
        for seed in range(5):
            step(tuple(data(ms, *p.shape, seed=7 * seed + i) for i, p in enumerate(step.parameters)))
        return [p.name for p in step.parameters], net.trainable_params(), step.global_step

    PROGRAMS[text] = program


def schedule(text):
    PROGRAMS[text] = lambda ms: [evaluated(ms, text)(ints(ms, step)) for step in (0, 1, 4, 5, 11)]


def value(text):
    PROGRAMS[text] = lambda ms: evaluated(ms, text)


layer("nn.Dense(3, 2)", (2, 2, 3))
layer("nn.Dense(3, 2, has_bias=False, activation='relu')", (4, 3))
layer("nn.Conv1d(2, 3, 2)", (1, 2, 5))
layer("nn.Conv1d(2, 2, 3, stride=2, pad_mode='pad', padding=2, dilation=2, has_bias=True)", (2, 2, 5))
layer("nn.Conv2d(1, 2, (2, 3), stride=2)", (1, 1, 5, 4))
layer("nn.Conv2d(2, 2, 2, pad_mode='valid', dilation=2, group=2, has_bias=True)", (1, 2, 4, 4))
layer("nn.Conv2d(1, 1, 2, pad_mode='pad', padding=(1, 0, 2, 0))", (1, 1, 3, 3))
layer("nn.Conv2dTranspose(1, 2, 3, 2)", (1, 1, 2, 2))
layer("nn.Conv2dTranspose(2, 1, (1, 3), 2, 'valid', has_bias=True)", (1, 2, 2, 2))
layer("nn.Conv2dTranspose(1, 1, 4, 2, 'pad', 1)", (1, 1, 2, 2))
for kind in ("Max", "Avg"):
    layer(f"nn.{kind}Pool1d(2)", (1, 2, 5))
    layer(f"nn.{kind}Pool1d(3, 2, 'same')", (1, 2, 6))
    layer(f"nn.{kind}Pool2d((2, 3))", (1, 1, 3, 5))
    layer(f"nn.{kind}Pool2d(3, 2, 'same')", (1, 1, 4, 5))
    layer(f"nn.{kind}Pool2d(2, 2, 'pad', 1)", (1, 1, 4, 4))
layer("nn.AvgPool2d(2, 2, 'pad', 1, count_include_pad=False)", (1, 1, 4, 4))
layer("nn.AdaptiveAvgPool2d((2, 3))", (1, 1, 5, 4))
for train in (False, True):
    layer("nn.BatchNorm1d(3)", (4, 3), train=train)
    layer("nn.BatchNorm1d(2, momentum=0.5, affine=False)", (3, 2, 2), train=train)
    layer("nn.BatchNorm2d(2, eps=0.1)", (2, 2, 2, 2), train=train)
layer("nn.LayerNorm((3,))", (2, 2, 3))
layer("nn.LayerNorm((2, 3), 1, 1, epsilon=0.1)", (2, 2, 3))
layer("nn.GroupNorm(2, 4)", (2, 4, 1, 2))
layer("nn.Embedding(4, 2, padding_idx=0)", (2,), "net(ints([[0, 3], [3, 1]])) * x")
layer("nn.Dropout(p=0.5)", (2, 3))
for text in [
    "Flatten",
    "Identity",
    "ReLU",
    "ReLU6",
    "Tanh",
    "Sigmoid",
    "LogSigmoid",
    "SiLU",
    "LeakyReLU",
    "ELU",
    "GELU",
    "Softmax",
    "LogSoftmax",
]:
    layer(f"nn.{text}()", (2, 2, 2), "net(x * 7)")
layer("nn.GELU(False)", (4,))
layer("nn.PReLU(2)", (2, 2, 2))
layer("nn.SequentialCell(OrderedDict(a=nn.Dense(2, 2), b=nn.SequentialCell([nn.Tanh(), nn.Dense(2, 1)])))", (2, 2))
layer("nn.RNNCell(3, 2)", (2, 3), "net(x, data(2, 2))")
layer("nn.RNNCell(3, 2, False, 'relu')", (2, 3), "net(x, data(2, 2))")
layer("nn.GRUCell(3, 2)", (2, 3), "net(x, data(2, 2))")
layer("nn.LSTMCell(3, 2)", (2, 3), "net(x, (data(2, 2), data(2, 2, seed=1)))")
layer("nn.RNN(2, 2, 2)", (3, 2, 2))
layer("nn.GRU(2, 2, bidirectional=True, batch_first=True)", (2, 3, 2), "net(x, data(2, 2, 2))")
layer("nn.GRU(2, 2, bidirectional=True)", (3, 2, 2), "net(x, None, ints([3, 1]))")
layer("nn.LSTM(2, 1, 2, bidirectional=True)", (3, 2, 2), train=True)
layer("nn.MultiheadAttention(4, 2)", (3, 2, 4), "net(x, x, x)")
layer("nn.MultiheadAttention(4, 2, has_bias=False)", (3, 4), "net(x, x * 2, x, need_weights=False)")
layer(
    "nn.MultiheadAttention(4, 2, kdim=3, vdim=1, batch_first=True)",
    (2, 2, 4),
    "net(x, data(2, 3, 3), data(2, 3, 1), flags([[0, 0, 1], [0, 1, 0]]), True, flags([[0, 1, 0], [0, 0, 0]]), False)",
)
layer("nn.TransformerEncoderLayer(4, 2, 3)", (3, 1, 4), "net(x, data(3, 3))")
layer("nn.TransformerEncoder(nn.TransformerEncoderLayer(2, 1, 2, activation='gelu', norm_first=True), 2)", (3, 1, 2))

for text in [
    *[
        "MSELoss()",
        "MSELoss('sum')",
        "L1Loss('none')",
        "MAELoss()",
        "RMSELoss()",
        "SmoothL1Loss(0.5)",
        "HuberLoss(delta=0.5)",
    ],
    "BCEWithLogitsLoss('sum', data(4) + 1, data(4, seed=2) + 2)",
    "CrossEntropyLoss(data(4) + 1, label_smoothing=0.1)",
    "KLDivLoss('sum')",
    "KLDivLoss()",
]:
    function(f"nn.{text}(x, data(3, 4, seed=1) ** 2)")
function("nn.BCELoss(data(3, 4) + 1)(ops.sigmoid(x), data(3, 4, seed=1) ** 2)")
function("nn.SoftmaxCrossEntropyWithLogits()(x, ops.softmax(data(3, 4, seed=1)))")
for text in [
    "CrossEntropyLoss(reduction='none', ignore_index=1)",
    "CrossEntropyLoss(data(4) + 1, 1)",
    "CrossEntropyLoss(data(4) + 1, label_smoothing=0.2)",
    "NLLLoss(reduction='sum')",
    "SoftmaxCrossEntropyWithLogits(True)",
    "SoftmaxCrossEntropyWithLogits(True, 'mean')",
]:
    function(f"nn.{text}(x, ints([3, 1, 0]))")
function("nn.CrossEntropyLoss()(x.reshape(2, 3, 2), ints([[0, 2], [1, 1]]))")

for text in [
    "SGD(p)",
    "SGD(p, 0.1, 0.0, 0.5, 0.1)",
    "SGD(p, 0.1, 0.9, 0.3, loss_scale=4.0)",
    "SGD(p, [0.3, 0.2, 0.1, 0.1, 0.05], 0.9, nesterov=True)",
    "SGD([{'params': p[2:], 'weight_decay': 0.5}, {'params': p[:2], 'lr': 0.3}], 0.1, weight_decay=0.1)",
    "Momentum(p, nn.ExponentialDecayLR(0.3, 0.5, 2), 0.8, 0.1, 2.0)",
    "Momentum([{'params': p[2:]}, {'params': p[:2], 'lr': nn.WarmUpLR(0.3, 3)}, {'order_params': p}], 0.1, 0.5)",
    "Adagrad(p, learning_rate=0.1, weight_decay=0.1)",
    "RMSProp(p)",
    "RMSProp(p, 0.05, 0.5, 0.7, 0.01, centered=True, weight_decay=0.1)",
    "Adam(p)",
    "Adam(p, 0.1, 0.7, 0.8, 0.01, weight_decay=0.1)",
    "Adam(p, 0.1, use_nesterov=True)",
    "Adam(p, 0.1, 0.7, 0.3, use_amsgrad=True)",
    "AdamWeightDecay(p)",
    "AdamWeightDecay(p, 0.05, eps=0.01, weight_decay=0.3)",
]:
    optimizer(f"nn.{text}")

for stair in (False, True):
    for kind in ("ExponentialDecayLR", "NaturalExpDecayLR", "InverseDecayLR"):
        schedule(f"nn.{kind}(0.1, 0.5, 4, {stair})")
    for kind in ("exponential_decay_lr", "natural_exp_decay_lr", "inverse_decay_lr"):
        value(f"nn.{kind}(0.1, 0.5, 9, 2, 2, {stair})")
    schedule(f"nn.PolynomialDecayLR(0.1, 0.01, 4, 0.5, {stair})")
    value(f"nn.polynomial_decay_lr(0.1, 0.01, 9, 2, 2, 2.0, {stair})")
schedule("nn.CosineDecayLR(0.01, 0.1, 5)")
schedule("nn.WarmUpLR(0.1, 5)")
value(
    "nn.cosine_decay_lr(0.01, 0.1, 9, 2, 3), nn.warmup_lr(0.1, 7, 2, 2), nn.piecewise_constant_lr([1, 3], [0.2, 0.1])"
)

for text in [
    "ops.sum(x, 1, True), ops.mean(x, (0,)), ops.prod(x, 0), ops.amax(x, 1), ops.logsumexp(x, 0, True)",
    "ops.max(x, 1), ops.min(x, 0, True), ops.sort(x, 0, True), ops.topk(x, 2)",
    "ops.var(x, 1), ops.std(x, 0, 1), x.var(), x.std(axis=1), ops.norm(x), ops.norm(x, 1, 1), ops.cumsum(x, 1)",
    "ops.split(x, 3, 1), ops.split(x, [1, 2]), ops.chunk(x, 3, 1), ops.unstack(x), x.split(2)",
    "ops.cat([x, x * 2], 1), ops.stack([x, x], -1), ops.tile(x, (1, 2)), ops.flip(x, (0,)), ops.tril(x, 1)",
    "ops.pad(x, (1, 0, -1, 2), value=0.5), ops.pad(x[None], (2, 1), 'reflect'), ops.pad(x[None], (1, 1), 'replicate')",
    "ops.gather(x, ints([[1], [3]]), 1), ops.gather_elements(x, 1, ints([[1, 1], [3, 0], [2, 2]]))",
    "ops.flatten(x.reshape(2, 3, 2)), x.flatten(), ops.unsqueeze(x, 1), ops.broadcast_to(x[:1], (2, -1))",
    "x.transpose(0, 1), x[None].transpose(1, 2), x[None].transpose(2, 0, 1), x.T, x.view(-1, 2), x.swapaxes(0, 1)",
    "ops.clamp(x, -0.2, 0.5), ops.where(x > 0, x, x * x), ops.masked_fill(x, x > 0, 2.0), ops.maximum(x, x[0] / 2)",
    "ops.gelu(x), ops.gelu(x, 'tanh'), ops.elu(x), ops.leaky_relu(x), ops.softplus(x, 2), ops.logsigmoid(x)",
    "ops.dense(x, x * 2, x[:, 0]), ops.bmm(x[None], x.T[None]), ops.bias_add(x, x[0])",
    "ops.conv2d(x[None, None], x[None, None, :2, :2]), ops.conv1d(x[None], x[None, :, :2], pad_mode='same')",
    "ops.avg_pool2d(x[None, None], 2), ops.max_pool2d(x[None, None], 2)",
    "ops.MatMul(transpose_b=True)(x, x), ops.ReduceSum(True)(x, 0), ops.ReduceMean()(x), ops.ReduceMax()(x, 1)",
    "ops.Concat(1)((x, x)), ops.Split(1, 2)(x), ops.Softmax(0)(x), ops.Mul()(x, x), ops.Reshape()(x, (2, 6))",
    "ops.InsertGradientOf(ops.sin)(x * 2), x.sort(1)[0], x.gather(1, ints([[1], [0]]))",
    "ops.mish(x), ops.softsign(x), ops.hardtanh(x * 2), ops.hardswish(x * 4), ops.hardsigmoid(x * 4)",
    "ops.glu(x), ops.cosine_similarity(x, x * x), ops.lerp(x, x * x, 0.3), ops.median(x, 1), ops.narrow(x, 1, 1, 2)",
    "ops.gather_nd(x, ints([[0, 1], [2, 2]])), ops.masked_select(x, x > 0), ops.tensor_split(x, 3, 1)",
    "ops.logdet(x @ x.T), ops.inverse(x @ x.T), ops.mv(x, x[0]), ops.t(x), ops.cumprod(x, 1), ops.TopK()(x, 2)",
    "x.sum(1, True), x.mean(0, True), x.max(axis=1, return_indices=True), x.index_select(1, ints([0, 0]))",
    "x.where(x > 0, x * 2), x.view_as(x.T), x[0].expand_as(x), x.repeat_interleave(2, 1)",
    "ops.mse_loss(x, x * x), ops.l1_loss(x, x * x), ops.cross_entropy(x, ints([0, 3, 3]))",
]:
    function(text)
for text in [
    "ops.argmax(x, 1), ops.argmin(x), ops.argsort(x), ops.Argmax()(x), x.argmax(1), ops.nonzero(x > 0.5)",
    "ops.zeros((1, 2)), ops.ones(2, ms.int32), ops.eye(2), ops.arange(3), ops.arange(1.0, 2.0, 0.5)",
    "ops.linspace(0, 1, 3), ops.selu(x)",
    "ops.one_hot(ints([2, 0]), 3, data(), data(seed=1)), ops.full((2,), 1), ops.any(x > 0, 1), ops.all(x > 0)",
    "ops.clip_by_global_norm((x, x[0]), 0.5), ops.clip_by_global_norm((x,), 9.0), ops.clip_by_value((x, -x), 0, 0.5)",
    "ops.clip_by_norm([x[1], x[0]], 0.5), ops.clip_by_norm(x[0], 0.5, 1.0), ops.clip_by_norm(x, 9.0)",
    "ops.div(x * 9, 2, rounding_mode='floor'), ops.div(x * 9, 2, rounding_mode='trunc'), x * 9 % 2, ops.round(x * 9)",
]:
    function(text, slope=False)


def names_in_a_model(ms):
    class Model(ms.nn.Cell):
        def __init__(self):
            super().__init__()
            self.first = ms.nn.Dense(1, 1)
            self.named, self.unnamed = ms.Parameter(data(ms, 1), name="own"), ms.Parameter(data(ms, 1))
            self.blocks = ms.nn.CellList([ms.nn.BatchNorm1d(1)])
            self.blocks.append(ms.nn.Dense(1, 1))
            self.pair = ms.ParameterTuple([ms.Parameter(data(ms, 1), name=name) for name in "pq"])

    alone, wrapped = Model(), ms.nn.WithLossCell(Model(), ms.nn.MSELoss())
    nets = alone, wrapped, ms.nn.SequentialCell(Model())
    return [[p.name for p in net.get_parameters()] for net in nets], list(alone.state_dict()), alone.training


def train_one_step(ms):
    net = seeded(ms, ms.nn.Dense(3, 1))
    step = ms.nn.TrainOneStepCell(ms.nn.WithLossCell(net, ms.nn.MSELoss()), ms.nn.SGD(net.trainable_params()))
    return [step(data(ms, 4, 3), data(ms, 4, 1)) for _ in range(3)], net.trainable_params()


def backward_pre_hook(ms):
    net = seeded(ms, ms.nn.Dense(2, 2))
    net.register_backward_pre_hook(lambda cell, of_outputs: (of_outputs[0] * of_outputs[0],))
    return ms.grad(lambda x: weighed(ms, net(x)), 0, net.trainable_params())(data(ms, 3, 2))


PROGRAMS.update(
    {"backward pre-hook": backward_pre_hook, "names in a model": names_in_a_model, "train one step": train_one_step}
)

# Initial values are random, so their mean, spread and range are compared.
SPREADS = {}


def spreads(text):
    def program(ms):
        made = evaluated(ms, text, init=importlib.import_module(f"{ms.__name__}.common.initializer"))
        arrays = [p.asnumpy() for p in (made.get_parameters() if isinstance(made, ms.nn.Cell) else [made])]
        return [[float(f(array)) for f in (np.mean, np.std, lambda a: np.quantile(abs(a), 0.9))] for array in arrays]

    SPREADS[text] = program


for text in ["Dense(30,900)", "Conv2d(4,900,3,has_bias=True)", "Conv1d(4,900,3)", "Embedding(90,90)", "BatchNorm2d(2)"]:
    spreads(f"nn.{text}")
for text in ["LayerNorm((2,))", "PReLU()", "GRUCell(9,300)", "LSTM(9,200)", "MultiheadAttention(600,2)"]:
    spreads(f"nn.{text}")
for text in [
    *[
        "'normal'",
        "'uniform'",
        "'truncatedNormal'",
        "'xavier_uniform'",
        "'xavier_normal'",
        "'he_uniform'",
        "'HeNormal'",
        "0.5",
    ],
    "init.HeNormal(0.5, 'fan_out')",
    "init.HeUniform(nonlinearity='tanh')",
    "init.TruncatedNormal(0.5, 1.0)",
    "init.XavierUniform(2)",
    "init.Orthogonal(2.0)",
]:
    spreads(f"init.initializer({text}, (90, 20, 3))")


def plain(result):
    if isinstance(result, (tuple, list)):
        return [plain(item) for item in result]
    if not hasattr(result, "asnumpy"):
        return result
    array = result.asnumpy()
    return {"dtype": str(array.dtype), "shape": list(array.shape), "values": [float(f"{v:.6g}") for v in array.flat]}


if __name__ == "__main__":
    import mindspore

    mindspore.set_seed(0)
    lines = [f'"version": 1, "mindspore": "{mindspore.__version__}"']
    for name, program in (PROGRAMS | SPREADS).items():
        lines.append(f"{json.dumps(name)}: {json.dumps(plain(program(mindspore)), separators=(',', ':'))}")
    RESULTS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
