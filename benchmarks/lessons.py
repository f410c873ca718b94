"""Each lesson's time and its kernel's peak memory, from a cold start: python benchmarks/lessons.py"""

import sys
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parent.parent / "notebooks"
PEAK = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
UNIT = 1 if sys.platform == "darwin" else 1024

if __name__ == "__main__":
    print("| Lesson | Seconds | Peak MB |\n|---|---|---|")
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        notebook = nbformat.read(path, 4)
        notebook.cells.append(nbformat.v4.new_code_cell(PEAK))
        start = time.perf_counter()
        NotebookClient(notebook).execute()
        seconds, peak = time.perf_counter() - start, int(notebook.cells[-1].outputs[0].text) * UNIT
        print(f"| {path.stem} | {seconds:.1f} | {peak / 1e6:.0f} |", flush=True)
