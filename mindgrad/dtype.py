"""The dtypes, for programs that say `from mindgrad import dtype as mstype`."""

from mindgrad._ops.dtypes import bool_, float16, float32, float64, int32, int64

__all__ = ["bool_", "float16", "float32", "float64", "int32", "int64"]
