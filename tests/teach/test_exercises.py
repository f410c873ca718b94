"""Every solution runs. Each check passes its solution, and fails both the blank and a plausible wrong answer."""

import importlib
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from teach.wrong_answers import WRONG

import mindgrad as mg

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def cells(folder, lesson):
    (path,) = folder.glob(f"{lesson}_*.ipynb")
    return [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]


def tagged(found, tag):
    return [cell.source for cell in found if tag in cell.metadata.get("tags", [])]


@pytest.mark.parametrize("lesson", WRONG)
def test_checks_tell_right_from_wrong(lesson, capsys):
    asked, solved, names = cells(NOTEBOOKS, lesson), cells(NOTEBOOKS / "solutions", lesson), {}
    for cell in solved:
        exec(cell.source, names)
    assert capsys.readouterr().out.count("✓") == len(WRONG[lesson])

    checks = tagged(asked, "check")
    assert checks == tagged(solved, "check")
    exercises = zip(WRONG[lesson].items(), tagged(asked, "exercise"), tagged(solved, "exercise"), checks, strict=True)
    for (name, (right, wrong, hint)), blank, solution, check in exercises:
        assert check.startswith(f"check.{name}(") and right in solution
        for attempt, words in (
            (blank, "not answered yet|fill in|range of a float"),
            (solution.replace(right, wrong), hint),
        ):
            scope = dict(names)
            exec(attempt, scope)
            with pytest.raises(AssertionError, match=words):
                exec(check, scope)


@pytest.mark.parametrize("lesson", WRONG)
def test_every_check_belongs_to_an_exercise(lesson):
    module = importlib.import_module(f"mindgrad.teach.checks.lesson{lesson}")
    assert {name for name, item in vars(module).items() if hasattr(item, "__wrapped__")} == set(WRONG[lesson])


def test_a_crash_in_an_answer_becomes_an_assertion_with_its_cause():
    with pytest.raises(AssertionError, match="raised ZeroDivisionError") as caught:
        mg.teach.checks.lesson01.central_difference(lambda f, x, h: 1 / 0)
    cause = caught.value.__cause__
    assert isinstance(cause, ZeroDivisionError) and cause.__traceback__.tb_frame.f_code.co_filename == __file__


def test_what_an_answer_prints_is_shown_only_if_it_is_wrong(capsys):
    def answer(run):
        return lambda f, x, h: print("here", file=sys.stderr) or (f(x + h) - f(x - h)) / (run * h)

    mg.teach.checks.lesson01.central_difference(answer(2))
    assert capsys.readouterr() == ("✓ That is right.\n", "")
    with pytest.raises(AssertionError, match="2h apart"):
        mg.teach.checks.lesson01.central_difference(answer(1))
    assert capsys.readouterr().out == "here\n"


def test_the_statuses_that_are_marked_right_are_what_the_engine_does():
    g, seen = mg.grad(lambda x, k: mg.sum(mg.relu(x) * k)), []
    xs = [np.ones(3), -np.ones(3), np.ones(3), np.ones((3, 1)), np.ones(3, np.float32), np.zeros(3)]
    mg.clear_cache()
    for x, k in zip(xs, [2.0, 2.0, 0.5, 0.5, 0.5, 9.0], strict=True):
        with mg.record() as recording:
            g(x, k)
        seen.append(recording.runs[-1].status)
    mg.teach.checks.lesson06.statuses(seen)
