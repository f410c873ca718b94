"""The front end's files. anywidget and an offline page each need one script, so the modules are joined here."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

STATIC = Path(__file__).parent.parent / "widgets" / "static"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=const|function|class|async)", re.MULTILINE)


@cache
def script(entry: str) -> str:
    """`entry` after the modules that it imports. They share one scope, so their top-level names must differ."""
    joined: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in joined:
            source = (STATIC / name).read_text(encoding="utf-8")
            for imported in _IMPORT.findall(source):
                add(imported)
            joined[name] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(entry)
    return "\n".join(joined.values())


@cache
def styles() -> str:
    return "\n".join((STATIC / f"{name}.css").read_text(encoding="utf-8") for name in ("explorer", "graph", "panels"))
