"""Lesson 2 as an assignment under nbgrader and under Otter. These need more than the test suite installs:

pip install nbgrader otter-grader
pytest tests/teach/graders.py
"""

import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat.v4 import new_raw_cell
from teach.test_exercises import NOTEBOOKS, cells, tagged
from teach.wrong_answers import WRONG

NAME = "02_the_tape.ipynb"
SOLUTIONS = tagged(cells(NOTEBOOKS / "solutions", "02"), "exercise")
CHATTER = "):\n    print('here'), __import__('warnings').warn('careful')\n"
# Each student's three answers, and the marks that they earn.
STUDENTS = {
    "right": (SOLUTIONS, 3),
    "chatty": ([solution.replace("):\n", CHATTER, 1) for solution in SOLUTIONS], 3),
    "mixed": ([SOLUTIONS[0].replace(*WRONG["02"]["by_hand"][:2]), SOLUTIONS[1], "def fit_line(*_): 1 / 0"], 1),
    "blank": (tagged(cells(NOTEBOOKS, "02"), "exercise"), 0),
}
MARKS = {student: marks for student, (_, marks) in STUDENTS.items()}


def has(cell, tag):
    return tag in cell.metadata.get("tags", [])


def answered(path, answers):
    notebook = nbformat.read(path, 4)
    for cell, answer in zip([cell for cell in notebook.cells if has(cell, "exercise")], answers, strict=True):
        cell.source = answer
    return notebook


def write(notebook, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def run(folder, *command):
    places = {name: str(folder / ".config") for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(command, cwd=folder, env=os.environ | places | {"PATH": path}, check=True)


def test_nbgrader(tmp_path):
    source = answered(NOTEBOOKS / NAME, [f"### BEGIN SOLUTION\n{text}\n### END SOLUTION" for text in SOLUTIONS])
    for number, cell in enumerate(source.cells):
        common = {"schema_version": 3, "task": False, "grade_id": f"cell{number}"}
        if has(cell, "exercise"):
            cell.metadata.nbgrader = common | {"solution": True, "grade": False, "locked": False}
        elif has(cell, "check"):
            cell.metadata.nbgrader = common | {"solution": False, "grade": True, "locked": True, "points": 1}
    write(source, tmp_path / "source" / "tape" / NAME)
    run(tmp_path, "nbgrader", "generate_assignment", "tape")
    for student, (answers, _) in STUDENTS.items():
        write(answered(tmp_path / "release" / "tape" / NAME, answers), tmp_path / "submitted" / student / "tape" / NAME)
    run(tmp_path, "nbgrader", "autograde", "tape")
    run(tmp_path, "nbgrader", "export")
    rows = csv.DictReader((tmp_path / "grades.csv").read_text().splitlines())
    assert {row["student_id"]: float(row["score"]) for row in rows} == MARKS


def test_otter(tmp_path):
    master = answered(NOTEBOOKS / NAME, SOLUTIONS)
    lesson, master.cells = master.cells, [new_raw_cell("# ASSIGNMENT CONFIG\ngenerate: true\nexport_cell: false")]
    for number, cell in enumerate(lesson):
        before, after = [], []
        if has(cell, "exercise"):
            before, after = [f"# BEGIN QUESTION\nname: q{number}", "# BEGIN SOLUTION"], ["# END SOLUTION"]
        elif has(cell, "check"):
            before, after = ["# BEGIN TESTS"], ["# END TESTS", "# END QUESTION"]
        master.cells += [*map(new_raw_cell, before), cell, *map(new_raw_cell, after)]
    write(master, tmp_path / NAME)
    run(tmp_path, "jupyter", "nbconvert", "--to", "notebook", "--execute", "--inplace", NAME)
    run(tmp_path, "otter", "assign", NAME, "dist")
    (autograder,) = (tmp_path / "dist" / "autograder").glob("*.zip")
    marks = {}
    for student, (answers, _) in STUDENTS.items():
        write(answered(tmp_path / "dist" / "student" / NAME, answers), tmp_path / student / NAME)
        run(tmp_path, "otter", "run", "-a", autograder, "-o", student, Path(student, NAME))
        results = json.loads((tmp_path / student / "results.json").read_text())
        marks[student] = sum(test.get("score", 0) for test in results["tests"])
    assert marks == MARKS
