"""One eager training step (forward, backward and Adam) of a small CNN and a two-layer transformer, against PyTorch."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from timing import best_times, figure, print_table, speed_up

import mindgrad as mg
from mindgrad import nn

TOKENS, STEPS, WIDTH = 128, 32, 64


class Pair(NamedTuple):
    """The same network in both libraries, with a batch for it."""

    ours: nn.Cell
    theirs: torch.nn.Module
    inputs: np.ndarray
    labels: np.ndarray


def cnn(rng: np.random.Generator) -> Pair:
    ours = nn.SequentialCell(
        [
            *(nn.Conv2d(1, 16, 3, has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2)),
            *(nn.Conv2d(16, 32, 3, has_bias=True), nn.ReLU(), nn.MaxPool2d(2, 2)),
            *(nn.Flatten(), nn.Dense(32 * 7 * 7, 10)),
        ]
    )
    theirs = torch.nn.Sequential(
        *(torch.nn.Conv2d(1, 16, 3, padding=1), torch.nn.ReLU(), torch.nn.MaxPool2d(2)),
        *(torch.nn.Conv2d(16, 32, 3, padding=1), torch.nn.ReLU(), torch.nn.MaxPool2d(2)),
        *(torch.nn.Flatten(), torch.nn.Linear(32 * 7 * 7, 10)),
    )
    return Pair(ours, theirs, rng.standard_normal((32, 1, 28, 28), "float32"), rng.integers(10, size=32))


def transformer(rng: np.random.Generator) -> Pair:
    def layers(library: Any) -> list[Any]:
        encoders = [library.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, batch_first=True) for _ in range(2)]
        return [library.Embedding(TOKENS, WIDTH), *encoders, library.Flatten(0, 1)]

    ours = nn.SequentialCell([*layers(nn), nn.Dense(WIDTH, TOKENS)])
    theirs = torch.nn.Sequential(*layers(torch.nn), torch.nn.Linear(WIDTH, TOKENS))
    return Pair(ours, theirs, rng.integers(TOKENS, size=(16, STEPS)), rng.integers(TOKENS, size=16 * STEPS))


def training_step(library: Any, network: Any, loss: Any, optimizer: Any, pair: Pair) -> Callable[[], Any]:
    inputs, labels = library.tensor(pair.inputs), library.tensor(pair.labels)

    def step() -> Any:
        optimizer.zero_grad()
        value = loss(network(inputs), labels)
        value.backward(retain_graph=False)
        optimizer.step()
        return value

    return step


def steps_of(pair: Pair) -> dict[str, Callable[[], Any]]:
    """Both start from the same weights, and must agree on the loss as it falls."""
    weights = pair.ours.trainable_params()
    for ours, theirs in zip(weights, pair.theirs.parameters(), strict=True):
        ours.set_data(mg.tensor(theirs.detach().numpy()))
    adam = torch.optim.Adam(pair.theirs.parameters())
    steps = {
        "torch": training_step(torch, pair.theirs, torch.nn.CrossEntropyLoss(), adam, pair),
        "mindgrad": training_step(mg, pair.ours, nn.CrossEntropyLoss(), nn.Adam(weights), pair),
    }
    for _ in range(5):
        np.testing.assert_allclose(steps["mindgrad"]().item(), steps["torch"]().item(), rtol=1e-3)
    mg.sync()
    return steps


def main() -> None:
    torch.manual_seed(0)
    rows = []
    for model in [cnn, transformer]:
        theirs, ours = best_times(steps_of(model(np.random.default_rng(0)))).values()
        rows.append([model.__name__, figure(theirs * 1e3), figure(ours * 1e3), speed_up(theirs, ours)])
    print_table("Milliseconds for a training step:", ["Model", "PyTorch", "mindgrad", "Speed-up"], rows)


if __name__ == "__main__":
    main()
