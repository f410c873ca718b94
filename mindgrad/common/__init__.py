"""Where MindSpore programs look for initialisers and dtypes."""

from mindgrad import dtype
from mindgrad.common import initializer

__all__ = ["dtype", "initializer"]
