"""The runs that the notebook extension has seen lately."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mindgrad._runs.recording import Recording
    from mindgrad._runs.run import Run

finished: deque[Run] = deque(maxlen=200)
under_way: list[Recording] = []  # that of the cell that is running


def runs() -> list[Run]:
    """The latest 200 runs that `%load_ext mindgrad` has seen, oldest first, those of the running cell included."""
    return [*finished, *(run for recording in under_way for run in recording.runs)]


def expression_for(run: Run) -> str:
    listed = [*finished, *(run for recording in under_way for run in recording._listed())]
    return f"mg.runs()[{listed.index(run)}]" if run in listed else "run"
