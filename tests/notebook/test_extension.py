"""The extension in plain IPython, where it prints, and in a kernel with no browser, where it displays."""

import re
import subprocess
import sys

import nbformat
import pytest
from nbclient import NotebookClient

WIDGET = "application/vnd.jupyter.widget-view+json"
LEAF = "x = mg.tensor(2.0, requires_grad=True)"
CELLS = {
    "load": "%load_ext mindgrad\nimport mindgrad as mg",
    "plain": "print(mg.tensor(1.0) + 1)",
    "forward": f"{LEAF}\ny = mg.exp(x)",
    "backward": "y.backward()",
    "completed": "print([run.status for run in mg.runs()], mg.runs()[0]['x'].grad.round(2))",
    "loop": "import time\nfor _ in range(30):\n    mg.sin(x).backward()\n    time.sleep(0.02)",
    "explicit": "mg.explore(mg.cos, 1.0)",
    "misfit": "(x * mg.ones(2)) @ mg.ones(3)",
    "no seed": "(x * mg.ones(2)).backward()",
    "hidden": "%%mindgrad off\nmg.sin(x).backward()",
    "off": "%mindgrad off",
    "unwatched": "mg.sin(x).backward()",
    "one cell": "%%mindgrad\nz = mg.sin(x)\nz.backward()",
    "one cell fails": "%%mindgrad\nmg.sin(x).backward()\n1 / 0",
    "unwatched again": "mg.sin(x).backward()",
    "bad word": "%mindgrad loud",
    "reload": "%reload_ext mindgrad",
    "reloaded": "mg.sin(x).backward()",
    "fault": "import mindgrad._draw.scenes as s\nkept, s.forward_scene = s.forward_scene, None\nmg.sin(x).backward()",
    "mended": "s.forward_scene = kept\nmg.sin(x).backward()",
    "unload": "%unload_ext mindgrad",
    "unloaded": "mg.sin(x).backward()\nprint(mg._core.observing(), get_ipython().find_magic('mindgrad'))",
}


@pytest.fixture(scope="module")
def outputs():
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS.values()])
    NotebookClient(notebook, kernel_name="python3", allow_errors=True, timeout=120).execute()
    return {name: cell.outputs for name, cell in zip(CELLS, notebook.cells, strict=True)}


def explorers(outputs):
    return [output.data for output in outputs if WIDGET in output.get("data", {})]


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def test_which_cells_get_an_explorer(outputs):
    shown = ["forward", "backward", "loop", "explicit", "misfit", "no seed", "one cell", "one cell fails"]
    assert {name: len(explorers(own)) for name, own in outputs.items() if explorers(own)} == dict.fromkeys(
        [*shown, "reloaded", "mended"], 1
    )


def test_only_the_users_own_errors_fail_a_cell(outputs):
    failed = {name for name, own in outputs.items() if any(output.output_type == "error" for output in own)}
    assert failed == {"misfit", "no seed", "one cell fails"}
    assert "could not draw" in printed(outputs["fault"]) and "'on' or 'off'" in printed(outputs["bad word"])


def test_backward_completes_the_forward_run(outputs):
    assert printed(outputs["completed"]) == "['built'] 7.39\n"


def test_the_stored_picture_is_of_the_last_run_and_marks_failures(outputs):
    assert explorers(outputs["loop"])[0]["text/plain"].startswith("Run 30: replayed")
    picture = explorers(outputs["misfit"])[0]["image/svg+xml"]
    assert all(f">{text}<" in picture for text in ("failed", "(2,)", "(3,)"))
    assert re.search(r"^  z .* 2$", explorers(outputs["one cell"])[0]["text/plain"], re.MULTILINE)  # its line
    assert ">z<" in explorers(outputs["one cell"])[0]["image/svg+xml"]


def test_unloading_leaves_nothing_behind(outputs):
    assert printed(outputs["unloaded"]) == "False None\n"


def test_plain_ipython_gets_text(tmp_path):
    cells = [CELLS["load"], f"{LEAF}; y = x * x; y.backward()", "import sys", "'ipywidgets' in sys.modules"]
    session = "\n".join(cells) + "\n"
    line = [sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", f"--ipython-dir={tmp_path}"]
    result = subprocess.run(line, input=session, capture_output=True, text=True, encoding="utf-8")
    assert "Run 1: built" in result.stdout and "x · x" in result.stdout and "False" in result.stdout
