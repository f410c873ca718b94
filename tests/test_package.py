"""What the installed package promises: its public names and signatures, its files, and a light import.

After adding to the public surface on purpose, record it with:  python tests/test_package.py
"""

import importlib
import inspect
import json
import subprocess
import sys
from pathlib import Path

import mindgrad as mg
from mindgrad.nn._precision import _CastOnRead  # mixed precision adds these to a class when it is first used

RECORDED = Path(__file__).with_name("public_names.json")
MODULES = ["", ".nn", ".ops", ".linalg", ".dtype", ".context", ".common.initializer", ".widgets", ".teach"]


def signature_of(item):
    """Parameters and their defaults, without the annotations, which may change."""
    try:
        parameters = inspect.signature(item).parameters.values()
    except (TypeError, ValueError):
        return ""
    plain = (bool, int, float, str, tuple, type(None), type)
    shown = [
        p.replace(annotation=p.empty, default=p.default if isinstance(p.default, plain) else ...) for p in parameters
    ]
    return str(inspect.Signature(shown))


def public_surface():
    surface = {}
    for module in (importlib.import_module(f"mindgrad{name}") for name in MODULES):
        for name in module.__all__:
            item, path = getattr(module, name), f"{module.__name__}.{name}"
            surface[path] = signature_of(item) if inspect.isfunction(item) else ""
            if not inspect.isclass(item):
                continue
            surface[path] = signature_of(item.__init__) if inspect.isfunction(item.__init__) else ""
            # Its own members, and those of private bases, which appear nowhere else.
            owners = [base for base in item.__mro__ if base is item or (is_ours(base) and not is_exported(base))]
            for member, value in (pair for owner in owners[::-1] for pair in vars(owner).items()):
                if not member.startswith("_") and is_ours(item) and not isinstance(value, _CastOnRead):
                    surface[f"{path}.{member}"] = signature_of(value) if inspect.isfunction(value) else ""
    return surface


def is_ours(kind):
    return kind.__module__.startswith("mindgrad")


def is_exported(kind):
    return kind.__name__ in (*mg.__all__, *mg.nn.__all__)


def test_public_names_and_signatures_are_those_recorded():
    assert public_surface() == json.loads(RECORDED.read_text(encoding="utf-8"))


def test_types_and_the_front_end_are_installed():
    folder = Path(mg.__file__).parent
    assert [
        name for name in ("py.typed", "_core.pyi", "widgets/static/widget.js") if not (folder / name).exists()
    ] == []


def test_importing_loads_nothing_heavy(tmp_path):
    script = "import sys, mindgrad; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True, cwd=tmp_path).split()
    heavy = {
        "IPython",
        "matplotlib",
        "graphviz",
        "pygraphviz",
        "ipywidgets",
        "anywidget",
        "onnx",
        "safetensors",
        "tqdm",
    }
    assert "mindgrad" in loaded and not heavy.intersection(loaded)


if __name__ == "__main__":
    RECORDED.write_text(json.dumps(public_surface(), indent=0, sort_keys=True) + "\n", encoding="utf-8")
