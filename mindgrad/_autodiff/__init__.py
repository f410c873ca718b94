"""Differentiation: the transforms, users' own rules, and tracing."""

import os

from mindgrad import _core
from mindgrad._autodiff import callouts, pile_up

_core.set_callbacks(callouts.call_out_for_hooks, pile_up.warn, os.path.dirname(os.path.dirname(__file__)) + os.sep)
_core.Tensor.register_hook = callouts.register_hook  # type: ignore[method-assign]
