"""The checks of the course's exercises: one module for each lesson, `lesson01` to `lesson11`.

A check is a plain function that takes the learner's answer. It prints a line if the answer is right, and raises an
AssertionError with a hint if it is not, so it works unchanged under nbgrader, Otter and pytest.
"""

from importlib import import_module
from types import ModuleType

__all__ = [f"lesson{number:02}" for number in range(1, 12)]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"there are no checks called {name!r}; they run from lesson01 to lesson11")
    return import_module(f"{__name__}.{name}")
