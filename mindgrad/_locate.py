"""Where the package is: its folder, by which its code is told from users', and its compiled core."""

import os
import sys
from importlib.util import find_spec

FOLDER = os.path.dirname(__file__) + os.sep

# When Python starts in a checkout, that `mindgrad` folder hides the installed package, which has the core.
if find_spec("mindgrad._core") is None:
    import pkgutil

    package = sys.modules["mindgrad"]
    package.__path__ = pkgutil.extend_path(package.__path__, "mindgrad")
    if find_spec("mindgrad._core") is None:
        raise ImportError("mindgrad's core is not compiled; run `pip install .` in the folder of its pyproject.toml")
