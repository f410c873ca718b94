"""One value-and-gradient step of five small programs, in mindgrad, PyTorch and, if it is installed, JAX."""

import functools
import importlib.util
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import best_times, figure, print_table, speed_up, time_once

import mindgrad as mg

Shape = tuple[int, ...]
Step = Callable[[], list[Any]]


class Workload(NamedTuple):
    loss: Callable[[Any, Any, Any], Any]  # of a library, the weights and a batch
    weights: list[Shape]
    batch: list[Shape]
    dtype: str = "float32"


def scalar_chain(library: Any, weights: Any, batch: Any) -> Any:
    (rate, phase), [value] = weights, batch
    for _ in range(250):
        value = value + library.sin(rate * value + phase)
    return value


def regression(library: Any, weights: Any, batch: Any) -> Any:
    signal, target = batch
    for layer in range(0, len(weights), 2):
        signal = (library.tanh(signal) if layer else signal) @ weights[layer] + weights[layer + 1]
    miss = signal - target
    return (miss * miss).mean()


def recurrence(library: Any, weights: Any, batch: Any) -> Any:
    (from_input, from_state, bias), (state, *sequence) = weights, batch
    for item in sequence:
        state = library.tanh(item @ from_input + state @ from_state + bias)
    return (state * state).sum()


def long_vector(library: Any, weights: Any, batch: Any) -> Any:
    [gain], [signal] = weights, batch
    level = gain * signal + 0.5
    return (level * library.tanh(level) + signal * library.exp(level * level * -0.5)).mean()


WORKLOADS = {
    "chain": Workload(scalar_chain, [(), ()], [()], "float64"),
    "mlp": Workload(regression, [(2, 16), (16,), (16, 16), (16,), (16, 1), (1,)], [(32, 2), (32, 1)]),
    "rnn": Workload(recurrence, [(8, 32), (32, 32), (32,)], [(16, 32)] + [(16, 8)] * 50),
    "wide": Workload(regression, [(784, 256), (256,), (256, 10), (10,)], [(128, 784), (128, 10)]),
    "pointwise": Workload(long_vector, [(1_000_000,)], [(1_000_000,)]),
}


def eager_step(library: Any, work: Workload, weights: list[Any], batches: list[list[Any]]) -> Step:
    leaves = [library.tensor(array, requires_grad=True) for array in weights]
    feed = itertools.cycle([[library.tensor(array) for array in batch] for batch in batches])

    def step() -> list[Any]:
        for leaf in leaves:
            leaf.grad = None
        work.loss(library, leaves, next(feed)).backward()
        return [leaf.grad for leaf in leaves]

    return step


def jit_step(work: Workload, weights: list[Any], batches: list[list[Any]]) -> Step:
    parameters = [mg.Parameter(mg.tensor(array), name=f"w{i}") for i, array in enumerate(weights)]
    feed = itertools.cycle([[mg.tensor(array) for array in batch] for batch in batches])
    both = mg.value_and_grad(mg.jit(lambda *batch: work.loss(mg, parameters, batch)), None, parameters)
    return lambda: both(*next(feed))[1]


def jax_step(work: Workload, weights: list[Any], batches: list[list[Any]]) -> Step:
    import jax

    jax.config.update("jax_enable_x64", True)
    weights, feed = jax.device_put(weights), itertools.cycle(jax.device_put(batches))
    both = jax.jit(jax.value_and_grad(functools.partial(work.loss, jax.numpy)))
    return lambda: jax.block_until_ready(both(weights, next(feed)))[1]


def measure(work: Workload) -> tuple[dict[str, float], dict[str, float]]:
    """Seconds for a warm step and for the first one, by library, once all agree on the gradients."""
    rng = np.random.default_rng(0)
    scales = [shape[0] ** -0.5 if len(shape) == 2 else 0.1 if shape else 0.01 for shape in work.weights]
    weights = [np.array(rng.normal(0, s, shape), work.dtype) for s, shape in zip(scales, work.weights, strict=True)]
    batches = [[np.array(rng.normal(0, 1, shape), work.dtype) for shape in work.batch] for _ in range(2)]
    steps = {
        "torch": eager_step(torch, work, weights, batches),
        "eager": eager_step(mg, work, weights, batches),
        "jit": jit_step(work, weights, batches),
    }
    if importlib.util.find_spec("jax"):
        steps["jax"] = jax_step(work, weights, batches)
    first = {name: time_once(step) for name, step in steps.items()}
    for _ in range(5):
        results = {name: [np.asarray(gradient) for gradient in step()] for name, step in steps.items()}
        mg.sync()
        for name, gradients in results.items():
            for got, want in zip(gradients, results["torch"], strict=True):
                np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-3 * abs(want).max(), err_msg=name)
    return best_times(steps), first


def comparison(times: dict[str, float], peer: str, ours: str, unit: float) -> list[str]:
    if peer not in times:
        return ["not installed", figure(times[ours] / unit), ""]
    return [figure(times[peer] / unit), figure(times[ours] / unit), speed_up(times[peer], times[ours])]


def main() -> None:
    results = {name: measure(work) for name, work in WORKLOADS.items()}
    print_table(
        "Microseconds for a value and its gradients:",
        ["Workload", "PyTorch", "mindgrad", "Speed-up", "`jax.jit`", "`mg.jit`", "Speed-up"],
        (
            [name, *comparison(warm, "torch", "eager", 1e-6), *comparison(warm, "jax", "jit", 1e-6)]
            for name, (warm, _) in results.items()
        ),
    )
    print_table(
        "Milliseconds for the first call:",
        ["Workload", "`jax.jit`", "`mg.jit`", "Speed-up"],
        ([name, *comparison(first, "jax", "jit", 1e-3)] for name, (_, first) in results.items()),
    )


if __name__ == "__main__":
    main()
