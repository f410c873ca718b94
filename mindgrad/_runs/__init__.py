"""Runs: immutable snapshots of forward and backward passes, and the questions that can be asked of them.

Nothing here knows about Jupyter or drawing.
"""

from mindgrad._runs.autosave import save_graphs

__all__ = ["save_graphs"]
