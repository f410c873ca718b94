"""Past each stated limit comes a clear error, even when memory is short, and the next call works."""

import sys

import numpy as np
import pytest
from robustness.child import SANITIZED, run_script

import mindgrad as mg

capped = pytest.mark.skipif(SANITIZED or sys.platform != "linux", reason="needs a cap on the address space")


def under_cap(folder, gigabytes, body):
    return run_script(
        folder,
        f"""
import resource
mg.ones((500, 500)) @ mg.ones((500, 500))
used = int(open("/proc/self/statm").read().split()[0]) * os.sysconf("SC_PAGE_SIZE")
resource.setrlimit(resource.RLIMIT_AS, (used + int({gigabytes} * 2**30),) * 2)
def attempt():
    x = mg.tensor(1.0, requires_grad=True)
    {body}
try:
    attempt()
except (MemoryError, ValueError) as error:
    message = f"{{type(error).__name__}}: {{error}}"
print(message, mg.grad(mg.sin)(0.0).item())
""",
    )


def test_rank():
    assert mg.zeros((1,) * 32).ndim == 32
    with pytest.raises(ValueError, match="32"):
        mg.tensor(np.zeros((1,) * 33))
    with pytest.raises(ValueError, match="32"):
        mg.zeros((1,) * 32)[None]


@capped
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("mg.ones((2**21, 1)) * mg.ones(2**21)", "ValueError: mul: shape (2097152, 2097152) is past the limit"),
        ("mg.ones((2**16, 1)) * mg.ones(2**16)", "MemoryError: mul: there is no memory left"),
        ("while True: x = x * 1.0", "no memory left"),
    ],
)
def test_size_and_memory(tmp_path, body, words):
    printed = under_cap(tmp_path, 0.5, body)
    assert words in printed and printed.endswith(" 1.0")


@capped
def test_tape_length(tmp_path):
    printed = under_cap(tmp_path, 3, "while True: x = -x")
    assert "20000000 recorded ops" in printed and printed.endswith(" 1.0")


def test_a_list_that_holds_itself():
    endless = []
    endless.append(endless)
    for action in (mg.tensor, mg.grad(sum), mg.jit(sum)):
        with pytest.raises((ValueError, RecursionError)):
            action(endless)
