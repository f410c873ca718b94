"""Finds the compiled core when Python starts in a checkout, whose `mindgrad` folder hides the installed package."""

import sys
from importlib.util import find_spec

if find_spec("mindgrad._core") is None:
    import pkgutil

    package = sys.modules["mindgrad"]
    package.__path__ = pkgutil.extend_path(package.__path__, "mindgrad")
    if find_spec("mindgrad._core") is None:
        raise ImportError("mindgrad's core is not compiled; run `pip install .` in the folder of its pyproject.toml")
