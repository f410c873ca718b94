"""Whole programs from a seed, written once for both mindgrad and PyTorch."""

import contextlib
import math
import random
from dataclasses import dataclass

import numpy as np
import torch

import mindgrad as mg


class Ours:
    """The few things that the two libraries spell differently."""

    xp, float32, float64 = mg, mg.float32, mg.float64
    constant, amax, detach = staticmethod(mg.tensor), staticmethod(mg.max), staticmethod(mg.stop_gradient)
    permute, again, softplus = staticmethod(mg.transpose), staticmethod(mg.recompute), staticmethod(mg.softplus)

    def __init__(self):
        self.jitted = {}

    def cast(self, x, dtype):
        return x.astype(dtype)

    def copy(self, x):
        return x.copy()

    def slope(self, function, x):
        return mg.grad(function)(x)

    def compiled(self, key, function):
        return self.jitted.setdefault(key, mg.jit(function))


class Theirs:
    xp, float32, float64 = torch, torch.float32, torch.float64
    constant, amax, detach = staticmethod(torch.tensor), staticmethod(torch.amax), staticmethod(torch.detach)
    permute, softplus = staticmethod(torch.permute), staticmethod(torch.nn.functional.softplus)

    def cast(self, x, dtype):
        return x.to(dtype)

    def copy(self, x):
        return x.clone()

    def slope(self, function, x):
        x = x * 1 if x.requires_grad else x.clone().requires_grad_()
        return torch.autograd.grad(function(x).sum(), x, create_graph=True)[0]

    def again(self, function, *args):
        return function(*args)

    def compiled(self, key, function):
        return function


def generic(on, like, r):
    """Numbers that no value of the program is likely to equal, to keep rounding away from kinks and ties."""
    return on.cast(on.constant(np.random.default_rng(r.getrandbits(32)).uniform(-1, 1, like.shape)), like.dtype)


def unary(on, r, a, b):
    xp, c = on.xp, r.uniform(0.2, 1)
    return r.choice(
        [
            xp.sin,
            xp.cos,
            xp.tanh,
            xp.sigmoid,
            xp.erf,
            xp.arctan,
            lambda x: -x,
            lambda x: on.softplus(xp.sin(x)),
            lambda x: xp.exp(xp.tanh(x)),
            lambda x: xp.log(x * x + c),
            lambda x: xp.sqrt(x * x + c),
            lambda x: xp.relu(x - c),
            lambda x: abs(x - c),
            lambda x: xp.clip(x, -c, c),
            lambda x: xp.sin(x) ** 3,
            lambda x: (xp.cos(x) + 2) ** c,
            lambda x: x * c + 1,
            lambda x: x * 1 + 0,
            on.detach,
        ]
    )(a)


def partner(on, a, b):
    """`b`, in the dtype of `a` and of a shape that broadcasts with it."""
    b = on.cast(b, a.dtype) if b.dtype != a.dtype else b
    fits = all(1 in pair or pair[0] == pair[1] for pair in zip(a.shape[::-1], b.shape[::-1], strict=False))
    return b if fits else b.sum() / 4


def binary(on, r, a, b):
    b, c = partner(on, a, b), r.uniform(0.2, 1)
    return r.choice(
        [
            lambda: a + b,
            lambda: a - b,
            lambda: a * on.xp.sin(b),
            lambda: a / (b * b + 1),
            lambda: on.xp.maximum(a, b + c),
            lambda: on.xp.minimum(a, a) + b,
            lambda: on.xp.where(a > c, a, b),
            lambda: (on.xp.sin(a) + 2) ** on.xp.cos(b),
        ]
    )()


def reduction(on, r, a, b):
    if not a.ndim or 0 in a.shape:
        return a.sum()
    axis = r.randrange(-a.ndim, a.ndim)
    return r.choice(
        [
            lambda: a.sum(axis),
            lambda: a.mean(axis),
            lambda: a.mean(),
            lambda: on.amax(a + generic(on, a, r), axis),
            lambda: on.xp.logsumexp(a, axis),
            lambda: on.xp.softmax(a, axis),
            lambda: on.xp.log_softmax(a, axis),
            lambda: on.xp.cumsum(a, axis),
            lambda: on.xp.sin(a).prod(axis),
        ]
    )()


def movement(on, r, a, b):
    if not a.ndim or 0 in a.shape:
        return a[None] if a.ndim < 3 else a
    rows = len(a)
    return r.choice(
        [
            lambda: a.reshape(-1),
            lambda: on.permute(a, tuple(r.sample(range(a.ndim), a.ndim))),
            lambda: a[r.randrange(-rows, rows)],
            lambda: a[r.randrange(rows) :: r.randint(1, 2)],
            lambda: a[..., : r.randint(0, 3)],
            lambda: a[on.constant(np.array([r.randrange(-rows, rows) for _ in range(3)]))],
            lambda: on.xp.concatenate([a, on.xp.sin(a)], r.randrange(a.ndim)),
            lambda: on.xp.stack([a, a * 2])[r.randrange(2)],
            lambda: on.xp.flip(a, (0,)),
        ]
    )()


def product(on, r, a, b):
    if a.ndim < 2:
        return (a * a).sum() / 4
    turned = on.xp.swapaxes(on.xp.tanh(a), -1, -2)
    return (a @ turned if r.random() < 0.5 else turned @ a) / 4


def cast(on, r, a, b):
    return on.cast(a, r.choice([on.float32, on.float64]))


def mutation(on, r, a, b):
    changed = on.copy(a)
    before = on.xp.sin(on.copy(changed))
    if a.ndim and len(a) and r.random() < 0.6:
        changed[r.randrange(len(a))] = partner(on, a, b).sum() / 4
    else:
        changed += before
    return changed + before


def exception(on, r, a, b):
    with contextlib.suppress(ValueError, RuntimeError):
        return a.reshape(1009)
    return a


def nesting(on, r, a, b):
    b = partner(on, a, b)
    return on.slope(lambda x: on.xp.sin(x * on.xp.tanh(b)) + on.xp.tanh(x), a)


def recomputed(on, r, a, b):
    c = r.uniform(0.2, 1)
    return on.again(lambda x, y: on.xp.tanh(x * c + on.xp.sin(y)) * on.detach(on.xp.cos(x)), a, partner(on, a, b))


def jitted(on, r, a, b):
    xp = on.xp
    return on.compiled(r.random(), lambda x, y: (xp.sin(x) * xp.cos(y), xp.exp(y)))(a, partner(on, a, b))[0]


def branch(on, r, a, b):
    return on.xp.sin(a) if a.sum() > r.uniform(0.1, 0.2) else a * 0.5


def mask(on, r, a, b):
    return a[a > r.uniform(0.1, 0.2)].sum() / 4 if a.ndim else a


def hook(on, r, a, b):
    h, c = a * 1, r.uniform(0.2, 1)
    if h.requires_grad:
        h.register_hook(lambda g: g * c)
    return h


TRACEABLE = [unary] * 5 + [binary] * 6 + [reduction, movement] * 3
TRACEABLE += [product, product, cast, mutation, exception, nesting, recomputed, jitted]
EAGER_ONLY = [branch, mask, hook]


@dataclass
class Program:
    seed: int
    steps: list
    shapes: list
    dtype: type

    @property
    def traceable(self):
        return not set(self.steps) & set(EAGER_ONLY)

    def inputs(self, draw):
        rng = np.random.default_rng([self.seed, draw])
        return [rng.uniform(-1.5, 1.5, shape).astype(self.dtype) for shape in self.shapes]

    def __call__(self, on, *inputs):
        r, values = random.Random(self.seed), list(inputs)
        for step in self.steps:
            recent = values[max(-len(values), -r.randint(1, 3))]
            result = step(on, random.Random(r.random()), recent, r.choice(values))
            values.append(result if math.prod(result.shape) < 40_000 else result.mean())
        used = [values[-1], r.choice(values), inputs[0]]
        return sum(on.cast(on.xp.sin(value), on.float64).sum() for value in used)


def program(seed):
    r = random.Random(~seed)
    kinds = TRACEABLE + EAGER_ONLY * (2 if r.random() < 0.4 else 0)
    base = [r.choice([1, 2, 3, 4, 5, 17, 0] if r.random() < 0.1 else [1, 2, 3, 4]) for _ in range(r.randint(0, 3))]
    shapes = [
        tuple(size if r.random() < 0.8 else 1 for size in base[r.randint(0, 1) :]) for _ in range(r.randint(1, 3))
    ]
    steps = [r.choice(kinds) for _ in range(r.randint(1, 14))]
    return Program(seed, steps, shapes, r.choice([np.float64, np.float64, np.float32]))
