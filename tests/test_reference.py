import re
import runpy
from pathlib import Path

SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_reference.py"))


def test_the_reference_is_current():
    assert SCRIPT["PAGE"].read_text(encoding="utf-8") == SCRIPT["page"](), "run python docs/make_reference.py"


def test_every_public_name_has_a_docstring():
    assert not re.findall(r"^- \*\*`(.*)`\*\*$", SCRIPT["page"](), re.MULTILINE)
