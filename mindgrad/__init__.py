"""See automatic differentiation happen."""

from mindgrad import common, dtype, linalg, nn, ops
from mindgrad._autodiff.control import GRAPH_MODE, PYNATIVE_MODE, cache_info, clear_cache, set_context, sync
from mindgrad._autodiff.gradcheck import gradcheck
from mindgrad._autodiff.jacobians import hessian, jacfwd, jacrev, jvp, vjp
from mindgrad._autodiff.jit import jit
from mindgrad._autodiff.mode import enable_grad, no_grad
from mindgrad._autodiff.recompute import recompute
from mindgrad._autodiff.transforms import grad, value_and_grad
from mindgrad._autodiff.user_ops import primitive
from mindgrad._core import Tensor
from mindgrad._ops import catalogue as _catalogue
from mindgrad._ops.activations import *
from mindgrad._ops.arithmetic import *
from mindgrad._ops.casts import *
from mindgrad._ops.contraction import *
from mindgrad._ops.convolution import *
from mindgrad._ops.creation import *
from mindgrad._ops.dtypes import bool_, float16, float32, float64, int32, int64
from mindgrad._ops.elementwise import *
from mindgrad._ops.indexing import *
from mindgrad._ops.joining import *
from mindgrad._ops.logic import *
from mindgrad._ops.parameter import Parameter, ParameterTuple
from mindgrad._ops.primitive import registry
from mindgrad._ops.products import *
from mindgrad._ops.random import *
from mindgrad._ops.rearranging import *
from mindgrad._ops.reductions import *
from mindgrad._ops.shapes import *
from mindgrad._ops.slicing import *
from mindgrad._ops.sorting import *

__all__ = [
    "GRAPH_MODE",
    "PYNATIVE_MODE",
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "bool_",
    "cache_info",
    "clear_cache",
    "common",
    "dtype",
    "enable_grad",
    "float16",
    "float32",
    "float64",
    "grad",
    "gradcheck",
    "hessian",
    "int32",
    "int64",
    "jacfwd",
    "jacrev",
    "jit",
    "jvp",
    "linalg",
    "nn",
    "no_grad",
    "ops",
    "primitive",
    "recompute",
    "registry",
    "set_context",
    "sync",
    "value_and_grad",
    "vjp",
]
__all__ += _catalogue.functions
