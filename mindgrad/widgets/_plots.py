"""Plots that stand alone."""

from __future__ import annotations

import json
from collections.abc import Sequence

import traitlets

from mindgrad._draw.charts import with_charts
from mindgrad._draw.plots import Plot
from mindgrad._draw.shapes import Picture
from mindgrad.widgets._pictured import Pictured


class Plots(Pictured):
    _entry = "plots.js"
    _plots = traitlets.Unicode("[]").tag(sync=True)

    def __init__(self, plots: Sequence[Plot]) -> None:
        super().__init__()
        self.show(plots)

    def show(self, plots: Sequence[Plot]) -> None:
        self._shown, self._plots = plots, json.dumps([plot.block() for plot in plots])

    def _still(self) -> Picture:
        return with_charts(Picture(0, 0, repr(self), []), self._shown)

    def __repr__(self) -> str:
        return f"<plots: {', '.join(plot.title for plot in self._shown)}>"
