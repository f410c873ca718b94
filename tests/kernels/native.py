"""Calls a native kernel on NumPy arrays, with none of the checks and casts that its Python entry adds."""

import functools

import numpy as np

from mindgrad import _core

FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", "int32", "int64", *FLOATS]
EDGES = [0.0, -0.0, 1.0, -1.0, 0.5, 2.5, np.inf, -np.inf, np.nan]


@functools.cache
def _op(name, arity, attributes):
    return _core.Op(name, arity=arity, attributes=tuple(f"a{i}" for i in range(attributes)), kernel=name, several=True)


def run(name, inputs, *attributes):
    results = _op(name, len(inputs), len(attributes))(
        *(_core.Tensor(np.array(x, order="C")) for x in inputs), *attributes
    )
    arrays = [result.numpy() for result in results]
    return arrays[0] if len(arrays) == 1 else arrays


def draw(rng, shape, dtype, edges=False):
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype not in FLOATS:
        return np.asarray(rng.integers(-9, 10, shape), dtype)
    values = rng.standard_normal(shape)
    if edges:
        values = np.where(rng.random(shape) < 0.3, rng.choice(EDGES, shape), values)
    return np.asarray(values, dtype)


def assert_identical(got, want):
    """The same bits, but for which NaN."""
    np.testing.assert_array_equal(got, want, strict=True)
    if got.dtype.kind == "f":
        np.testing.assert_array_equal(np.signbit(got) & ~np.isnan(got), np.signbit(want) & ~np.isnan(want))


def assert_near(got, want, dtype, scale=1.0):
    assert (got.shape, got.dtype) == (np.shape(want), dtype)
    tolerance = 8 * np.finfo(dtype).eps
    np.testing.assert_allclose(got.astype("float64"), want, rtol=tolerance, atol=tolerance * scale)
