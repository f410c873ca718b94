"""Prints the table of docs/training.md: a session's step beside PyTorch's, its arena, and its heap allocations."""

import ctypes
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
from timing import best_times, figure, print_table

import mindgrad as mg
from mindgrad import nn

NETWORKS = {"2-16-16-1": [2, 16, 16, 1], "2-16-…-16-1, 12 layers": [2, *[16] * 11, 1], "784-256-10": [784, 256, 10]}
ROWS = 32

# Loaded ahead of the C library, this counts every request for heap memory, Python's included.
COUNTER = """
#include <stddef.h>
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_memalign(size_t, size_t);
long requests;
void* malloc(size_t bytes) { return ++requests, __libc_malloc(bytes); }
void* calloc(size_t count, size_t bytes) { return ++requests, __libc_calloc(count, bytes); }
void* aligned_alloc(size_t alignment, size_t bytes) { return ++requests, __libc_memalign(alignment, bytes); }
"""


def batch(sizes: list[int]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal((ROWS, size), np.float32) for size in (sizes[0], sizes[-1])]


def our_step(sizes: list[int]) -> tuple[mg.TrainSession, Callable[[], object]]:
    net = nn.SequentialCell([layer for pair in pairwise(sizes) for layer in (nn.Dense(*pair), nn.Tanh())][:-1])
    session = mg.TrainSession(net, nn.MSELoss(), nn.Adam(net.trainable_params()))
    x, y = map(mg.tensor, batch(sizes))
    session.compile(x, y)
    mg.sync()
    return session, lambda: session.step(x, y)


def pytorch_step(sizes: list[int]) -> Callable[[], object]:
    import torch

    layers = [layer for pair in pairwise(sizes) for layer in (torch.nn.Linear(*pair), torch.nn.Tanh())]
    net, (x, y) = torch.nn.Sequential(*layers[:-1]), map(torch.tensor, batch(sizes))
    optimizer = torch.optim.Adam(net.parameters())

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(net(x), y).backward()
        optimizer.step()

    return step


def ops_and_arena(session: mg.TrainSession) -> tuple[int, float]:
    """How many ops a step has, and its arena's size over the most bytes that are alive in it at once."""
    tape = session._stage("train", session._batch).tape
    plan, changes = tape.plan(), Counter[int]()
    for _, _, size, first, last in plan.arena:
        changes[first] += size
        changes[last + 1] -= size
    return len(tape), plan.arena_bytes / max(accumulate(changes[step] for step in sorted(changes)))


def count_allocations(name: str) -> None:
    requests = ctypes.c_long.in_dll(ctypes.CDLL(None), "requests")
    _, step = our_step(NETWORKS[name])
    step()
    before = requests.value
    for _ in range(1000):
        step()
    print((requests.value - before) / 1000)


def allocations_per_step(name: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder) / "counter.so")
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", library], input=COUNTER, text=True, check=True)
        return float(
            subprocess.check_output([sys.executable, __file__, name], env={**os.environ, "LD_PRELOAD": library})
        )


def row(name: str) -> list[str]:
    session, step = our_step(NETWORKS[name])
    ours, theirs = best_times({"ours": step, "theirs": pytorch_step(NETWORKS[name])}).values()
    ops, arena = ops_and_arena(session)
    times = [figure(ours * 1e6), figure(theirs * 1e6), f"{figure(theirs / ours)}×"]
    return [name, str(ops), *times, f"{arena:.2f}", figure(allocations_per_step(name))]


if __name__ == "__main__":
    if sys.argv[1:]:
        count_allocations(sys.argv[1])
    else:
        header = ["Network", "Ops", "Session, µs", "PyTorch, µs", "Ratio", "Arena / peak", "Heap allocations"]
        print_table(f"One step with Adam on {ROWS} rows", header, map(row, NETWORKS))
