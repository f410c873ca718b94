"""Differentiation: the transforms, users' own rules, and tracing."""

from mindgrad import _core
from mindgrad._autodiff import callouts, pile_up
from mindgrad._locate import FOLDER

_core.set_callbacks(callouts.call_out_for_hooks, pile_up.warn, FOLDER)
_core.Tensor.register_hook = callouts.register_hook  # type: ignore[method-assign]
