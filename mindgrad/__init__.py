"""See automatic differentiation happen."""

from mindgrad import linalg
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
    "Parameter",
    "ParameterTuple",
    "Tensor",
    "bool_",
    "float16",
    "float32",
    "float64",
    "int32",
    "int64",
    "linalg",
    "registry",
]
__all__ += _catalogue.functions
