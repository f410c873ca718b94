"""Watching a stretch of code and keeping its runs."""

from __future__ import annotations

import contextlib
import math
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from mindgrad import _core
from mindgrad._core import Capture, Note, Tensor
from mindgrad._runs import budget
from mindgrad._runs.capture import snapshot_of_capture, snapshot_of_notes, snapshot_of_refusal
from mindgrad._runs.reason import precedents
from mindgrad._runs.refusals import refusal_of
from mindgrad._runs.run import Run
from mindgrad._runs.snapshot import Snapshot
from mindgrad._runs.sources import site_at

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST_UPDATE = 1.5  # seconds; a first paint costs the loop up to 0.3 where it shares its cores with the browser
_SHORTEST_WAIT = 0.75
_IDLE_PER_BUSY = 15  # a watcher gets a sixteenth of the loop's time at most


class Moment(NamedTuple):
    """The counters that are kept for a backward pass, even one whose run is not."""

    number: int
    status: str
    loss: float
    gradients: dict[str, float]  # root mean square, by the leaf's name


class Recording:
    """The runs of one `with mg.record()` block, on the thread that entered it.

    A long loop is sampled. `runs` keeps the first passes, those whose structure changed, the first with a NaN or an
    infinity, and the latest. `counts` and `history` cover the rest.
    """

    def __init__(self) -> None:
        self._recorder: _core.Recorder | None = None
        self._kept: dict[int, Run] = {}
        self._latest: Run | None = None
        self._unfinished: Run | None = None
        self._counts: dict[str, int] = {}
        self._history: list[Any] = []
        self._leaves: dict[int, str] = {}
        self._watcher: Callable[[], None] | None = None
        self._cell: str | None = None  # the notebook cell that it watches
        self._used = False

    def __enter__(self) -> Recording:
        if self._used:
            raise RuntimeError("a recording serves one `with` block; call mg.record() again for another")
        self._used, self._recorder = True, _core.Recorder()
        self._recorder.notify = partial(_notify_weakly, weakref.ref(self))
        self._recorder.due = time.monotonic() + _FIRST_UPDATE if self._watcher else math.inf
        self._recorder.room = budget.room_for_notes()
        self._recorder.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._stop(error)
        budget.enforce(spare=self._latest)

    def _stop(self, error: BaseException | None) -> None:
        recorder = self._recorder
        if recorder is None:
            return
        recorder.stop()
        recorder.notify = None
        self._collect(error)
        self._counts, self._history = dict(recorder.counts), recorder.history()
        self._recorder = self._watcher = None

    def __del__(self) -> None:
        if self._recorder is not None:  # an interrupt kept `__exit__` from running
            with contextlib.suppress(RuntimeError):
                self._recorder.stop()

    @property
    def runs(self) -> list[Run]:
        """The kept runs, oldest first. Last comes a forward pass, if it failed or the block had no backward pass."""
        self._collect()
        return self._listed()

    @property
    def counts(self) -> dict[str, int]:
        """How many backward passes were built, replayed and direct."""
        return dict(self._recorder.counts if self._recorder else self._counts)

    @property
    def history(self) -> list[Moment]:
        """The loss and the gradients' sizes over the passes, thinned evenly to at most 1,024."""
        rows = self._recorder.history() if self._recorder else self._history
        names: dict[int, str] = {}
        for leaf in dict.fromkeys(leaf for row in rows for leaf, _ in row[4]):
            name = self._leaves.get(leaf, "input")
            names[leaf] = name if name not in names.values() else f"{name} ({len(names) + 1})"
        return [
            Moment(number, status, loss, {names[leaf]: size for leaf, size in sizes})
            for number, status, _, loss, sizes in rows
        ]

    def plot(self) -> Figure:
        """A matplotlib figure of `history`: the loss, and beside it the gradients' sizes."""
        from mindgrad._draw.figures import figure_of
        from mindgrad._draw.plots import training_plots

        return figure_of(training_plots(self.history))

    def _listed(self) -> list[Run]:
        runs = self._kept | ({self._latest.number: self._latest} if self._latest else {})
        return [runs[number] for number in sorted(runs)] + ([self._unfinished] if self._unfinished else [])

    def _collect(self, error: BaseException | None = None) -> None:
        recorder = self._recorder
        if recorder is None:
            return
        latest = recorder.latest()
        for capture in recorder.take():
            known = self._latest if self._latest and self._latest.number == capture.number else None
            self._kept[capture.number] = known or self._run_of(capture)
        if latest and not (self._latest and self._latest.number == latest.number):
            self._latest = self._kept.get(latest.number) or self._run_of(latest)
        runs = self._listed()
        for run in runs:
            run._parent = next((r for r in runs if r._call and r._call == run._parent_call), run._parent)

        tips, failure = recorder.tips(), recorder.failure()
        number = latest.number + 1 if latest else 1
        # A failure that the code caught and got past is not the story of the block.
        if failure and (failure[1] is error or failure[0].id > _newest_note(latest, tips)):
            self._unfinished = _failed_run(number, partial(snapshot_of_notes, tips, (failure[0], _worded(failure[1]))))
        elif error and (refusal := refusal_of(error)):
            self._unfinished = _failed_run(number, partial(snapshot_of_refusal, tips, refusal, _worded(error)))
        elif tips and latest is None:
            self._unfinished = forward_run(tips, number)
        else:
            self._unfinished = None

    def _run_of(self, capture: Capture) -> Run:
        function = tuple((code.co_filename, code.co_name) for code, _ in capture.sites[:1])
        previous = precedents.of(capture, self._cell or function)
        run = Run(capture.status, capture.number, partial(snapshot_of_capture, capture, previous))
        run._call, run._parent_call = capture.call, capture.parent_call
        run._overhead = len(capture.note_ids) * budget.BYTES_PER_NOTE
        run._nonfinite, run._tips = capture.nonfinite, frozenset(note.id for note, _ in capture.roots)
        if not self._leaves or capture.status == "built":
            self._leaves.update(_names_of_leaves(capture.target_notes[:256]))
        return run

    def _notify(self) -> None:
        """After a pass, when the watcher is due or the kept runs would leave the next no room for its values."""
        recorder, start = self._recorder, time.monotonic()
        if recorder is None:
            return
        due = start >= recorder.due
        try:
            if due and self._watcher:
                self._watcher()
            self._collect()
            budget.enforce(spare=self._latest)
        finally:
            recorder.room = budget.room_for_notes()
            if due:
                recorder.due = next_update(start)

    def __repr__(self) -> str:
        counts = ", ".join(f"{amount:,} {status}" for status, amount in self.counts.items() if amount)
        return f"<recording: {counts or 'no backward pass'}>"


def _notify_weakly(reference: weakref.ref[Recording]) -> None:
    if recording := reference():
        recording._notify()


def next_update(start: float) -> float:
    """When a live view may update again, given when its last update began: the costlier, the later."""
    now = time.monotonic()
    return now + min(max(_IDLE_PER_BUSY * (now - start), _SHORTEST_WAIT), 60)


def _names_of_leaves(notes: list[Note]) -> dict[int, str]:
    names = {}
    for row in _core.read_notes(notes):
        own_site = row[5] and not row[9] & _core.ADOPTED
        name = row[7] or (site_at(*row[5][0]).target if own_site else None)
        if row[8] is not None and name:
            names[row[8]] = name
    return names


def _newest_note(latest: Capture | None, tips: list[Note]) -> int:
    return max([*(latest.note_ids if latest else ()), *(tip.id for tip in tips)], default=-1)


def _worded(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _failed_run(number: int, read: Callable[[], Snapshot]) -> Run:
    run = Run("forward", number, read)
    run._failed = True
    return run


def forward_run(notes: list[Note], number: int = 1) -> Run:
    run = Run("forward", number, partial(snapshot_of_notes, notes))
    run._tips = frozenset(note.id for note in notes)
    return run


def run_of_tensor(tensor: Tensor, known: list[Run]) -> Run:
    """The latest of the `known` runs whose output is `tensor`, else its forward graph."""
    note, _ = _core.note_of(tensor)
    return next((run for run in reversed(known) if run._tips == {note.id}), None) or forward_run([note])


def record() -> Recording:
    """Watch a block of code: after `with mg.record() as recording:`, its runs are in `recording.runs`."""
    return Recording()
