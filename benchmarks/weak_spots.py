"""Single ops on which PyTorch's libraries do best against our kernels."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timing import best_times, figure, print_table, speed_up

import mindgrad as mg

CASES: dict[str, tuple[Callable[..., Any], str, list[tuple[int, ...]]]] = {
    "1024 × 1024 matrix product": (lambda _, a, b: a @ b, "float32", [(1024, 1024)] * 2),
    "1000 × 1000 matrix times a vector": (lambda _, a, b: a @ b, "float32", [(1000, 1000), (1000,)]),
    "sums of 2 columns of 50,000": (lambda _, x: x.sum(0), "float32", [(50_000, 2)]),
    "`sin` of 100,000 float64": (lambda library, x: library.sin(x), "float64", [(100_000,)]),
    "`tan` of 100,000 float32": (lambda library, x: library.tan(x), "float32", [(100_000,)]),
    "`sinh` of 100,000 float64, through NumPy": (lambda library, x: library.sinh(x), "float64", [(100_000,)]),
    "depthwise 3 × 3 convolution of 8 × 32 × 28 × 28": (
        lambda library, x, w: library.conv2d(x, w, groups=32),
        "float32",
        [(8, 32, 28, 28), (32, 1, 3, 3)],
    ),
}


def main() -> None:
    rng, rows = np.random.default_rng(0), []
    for name, (op, dtype, shapes) in CASES.items():
        arrays = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
        calls = {each.__name__: functools.partial(op, each, *map(each.tensor, arrays)) for each in (torch, mg)}
        np.testing.assert_allclose(calls["mindgrad"]().numpy(), calls["torch"]().numpy(), rtol=1e-3, atol=1e-2)
        theirs, ours = best_times(calls).values()
        rows.append([name, figure(theirs * 1e6), figure(ours * 1e6), speed_up(theirs, ours)])
    print_table("Microseconds for one op:", ["Op", "PyTorch", "mindgrad", "Speed-up"], rows)


if __name__ == "__main__":
    main()
