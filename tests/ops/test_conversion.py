"""Arrays as people really have them give what clean ones give, or are refused by name."""

import numpy as np
import pandas as pd
import pytest
import torch

import mindgrad as mg

CLEAN = np.arange(1.0, 7.0).reshape(2, 3)


def unaligned():
    array = np.zeros(CLEAN.nbytes + 1, np.uint8)[1:].view(float).reshape(2, 3)
    array[:] = CLEAN
    return array


def self_containing():
    items = []
    items.append(items)
    return items


AWKWARD = {
    "transposed": CLEAN.T.copy().T,
    "reversed": CLEAN[::-1, ::-1].copy()[::-1, ::-1],
    "strided": CLEAN.repeat(2, 1)[:, ::2],
    "Fortran": np.asfortranarray(CLEAN),
    "broadcast": np.broadcast_to(CLEAN[0], (2, 3)),
    "read-only": np.frombuffer(CLEAN.tobytes()).reshape(2, 3),
    "unaligned": unaligned(),
    "big-endian": CLEAN.astype(">f8"),
    "big-endian integers": CLEAN.astype(">i4"),
    "empty": CLEAN[:0],
    "0-d": np.array(2.0),
    "uint8": (CLEAN * 40).astype(np.uint8),
    "int16": CLEAN.astype(np.int16),
    "uint64": CLEAN.astype(np.uint64),
    "long double": CLEAN.astype(np.longdouble),
    "NumPy scalar": np.float32(2),
    "small NumPy scalar": np.uint8(200),
    "matrix": CLEAN.view(np.matrix),
    "range": range(3),
    "nested lists": CLEAN.tolist(),
    "list of arrays": list(CLEAN),
    "nested tensors": [[mg.tensor(1.0), 2, np.float32(3)], mg.tensor([4.0, 5, 6])],
    "column": pd.DataFrame(CLEAN.T)[1],
    "nullable column": pd.Series([1, 2, 3], dtype="Int64"),
    "frame": pd.DataFrame(CLEAN),
    "PyTorch": torch.tensor(CLEAN.T).T,
    "list of PyTorch": list(torch.tensor(CLEAN)),
}
REFUSED = {
    "ragged": [[[1, 2], [3]], [mg.ones(2), mg.ones(3)], [np.ones(2), 1]],
    "complex": [1j, np.ones(2, complex), [1, 2j], torch.ones(1, dtype=torch.complex64)],
    "masked": [np.ma.array([1.0, 2], mask=[0, 1]), [np.ma.array([1.0], mask=[1])]],
    "object": [np.array([1, None]), np.array([1.0], object), None, {"a": 1}, {1}, iter([1])],
    "text": ["1.5", b"1", ["a"], np.array(["a"]), pd.Series(["a"])],
    "dates": [np.array(["2020-01-01"], "M8[D]")],
    "structured": [np.zeros(1, "f4,f4")],
    "too large": [[2**64], np.array([2**63], np.uint64)],
    "nested": [self_containing()],
}


@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name):
    data, clean = AWKWARD[name], CLEAN if name == "nested tensors" else np.array(np.asarray(AWKWARD[name]), float)
    np.testing.assert_array_equal(mg.tensor(data).numpy(), clean)
    np.testing.assert_array_equal(mg.tensor(data, mg.float32).numpy(), clean.astype(np.float32), strict=True)
    np.testing.assert_array_equal(mg.add(data, data).numpy(), 2 * clean)
    np.testing.assert_array_equal(mg.grad(lambda x: x * data)(mg.ones(clean.shape)).numpy(), clean)


@pytest.mark.parametrize("word, data", [(word, data) for word, cases in REFUSED.items() for data in cases])
def test_refused_data(word, data):
    for use in (mg.tensor, mg.sum, lambda data: mg.add(mg.ones(1, dtype=int), data)):
        with pytest.raises((TypeError, ValueError, OverflowError), match=word):
            use(data)


def test_pytorch_tensors_that_numpy_cannot_read():
    assert mg.tensor(torch.ones(2, requires_grad=True)).tolist() == [1, 1]
    assert mg.tensor(torch.ones(1, dtype=torch.bfloat16)).dtype == mg.float32


def test_gradients_flow_into_a_list_of_tensors():
    rotation = lambda t: mg.tensor([[mg.cos(t), -mg.sin(t)], [mg.sin(t), 1]])  # noqa: E731
    assert mg.grad(lambda t: rotation(t)[1, 0])(0.0).item() == 1
    assert rotation(mg.tensor(0, mg.float32)).dtype == mg.float32
    assert mg.grad(lambda t: mg.tensor(t) * t)(3.0).item() == 6


def test_no_memory_is_shared_with_the_outside():
    array = np.zeros(2)
    x = mg.tensor(array)
    array[0] = 1
    x.asnumpy()[0] = 2
    torch.from_dlpack(x)[0] = 3
    np.array(x)[0] = 4
    assert x.tolist() == [0, 0] == np.from_dlpack(x).tolist()
    assert not np.asarray(x).flags.writeable


def test_python_integers_mean_floats_where_a_gradient_is_asked_for():
    for data in (3, [1, 2]):
        assert mg.tensor(data).dtype == mg.int64
        assert mg.tensor(data, requires_grad=True).dtype == mg.Parameter(data).dtype == mg.float64
    with pytest.raises((TypeError, ValueError), match="float"):
        mg.tensor(np.array([1, 2]), requires_grad=True)


@pytest.mark.parametrize("data", [[np.nan], 2**40, np.array([2**40]), 1e30])
def test_values_that_an_integer_dtype_cannot_hold(data):
    with pytest.raises((ValueError, OverflowError), match="int32"):
        mg.tensor(data, mg.int32)
