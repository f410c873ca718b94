"""Every op with its derivative rules, and the functions and Tensor methods that are made of them."""

from mindgrad._ops import methods

methods.install()
