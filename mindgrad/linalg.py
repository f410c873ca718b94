"""Differentiable linear algebra, with the names and arguments of `numpy.linalg`."""

from mindgrad._ops.linalg import cholesky, det, eigh, inv, matrix_power, norm, slogdet, solve

__all__ = ["cholesky", "det", "eigh", "inv", "matrix_power", "norm", "slogdet", "solve"]
