"""A session's tape as an ONNX model."""

try:
    import onnx  # noqa: F401
except ImportError as error:
    raise ImportError(
        'export: ONNX needs the optional extra "onnx"; install it with pip install ".[onnx]" in mindgrad\'s folder, '
        "or pip install onnx onnxruntime"
    ) from error

from mindgrad._train.onnx_export.model import export

__all__ = ["export"]
