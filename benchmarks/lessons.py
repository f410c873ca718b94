"""Each lesson's time and its kernel's peak memory, from a cold start: python benchmarks/lessons.py"""

import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from browser.jupyter_lab import jupyter_lab  # noqa: E402

NOTEBOOKS = ROOT / "notebooks"
PEAK = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
SERVER = "import psutil; print(psutil.Process().parent().memory_info().rss)"
UNIT = 1 if sys.platform == "darwin" else 1024

if __name__ == "__main__":
    print("| Lesson | Seconds | Peak MB |\n|---|---|---|")
    for path in sorted(NOTEBOOKS.glob("[01]*.ipynb")):
        notebook = nbformat.read(path, 4)
        notebook.cells.append(nbformat.v4.new_code_cell(PEAK))
        start = time.perf_counter()
        NotebookClient(notebook).execute()
        seconds, peak = time.perf_counter() - start, int(notebook.cells[-1].outputs[0].text) * UNIT
        print(f"| {path.stem} | {seconds:.1f} | {peak / 1e6:.0f} |", flush=True)
    with jupyter_lab() as lab:
        print(f"\nThe JupyterLab server, with a notebook open: {int(lab.printed(SERVER)) / 1e6:.0f} MB")
