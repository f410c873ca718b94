"""`set_context(save_graphs=folder)`: writes the graphs of each run whose bprop tape is newly built."""

from __future__ import annotations

import os
import warnings
from pathlib import Path

from mindgrad import _core

_recorder: _core.Recorder | None = None


def save_graphs(folder: str | os.PathLike[str] | None) -> None:
    """Start writing `run_<n>.dot`, `.svg` and `.json` into `folder` for this thread's passes, or stop if it is None."""
    global _recorder
    path = None if folder is None else Path(folder).absolute()
    if path:
        path.mkdir(parents=True, exist_ok=True)
    if _recorder:
        _recorder.stop()
        _recorder.notify = None
        _recorder = None
    if path:
        recorder = _recorder = _core.Recorder(first=0, changed=0)
        recorder.notify, recorder.due = lambda: _save_latest(recorder, path), 0.0
        recorder.start()


def _save_latest(recorder: _core.Recorder, folder: Path) -> None:
    from mindgrad._runs.capture import snapshot_of_capture
    from mindgrad._runs.run import Run

    recorder.take()
    capture = recorder.latest()
    if capture is None or capture.status != "built":
        return
    try:
        run = Run(capture.status, capture.number, snapshot_of_capture(capture, capture.previous))
        for suffix in ("dot", "svg", "json"):
            run.save(folder / f"run_{capture.number:04}.{suffix}")
    except Exception as error:  # the user's backward pass has succeeded, and must not fail for a picture
        warnings.warn(f"save_graphs could not write to {folder}: {error}", RuntimeWarning, stacklevel=1)
