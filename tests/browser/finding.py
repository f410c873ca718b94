"""Finds the parts of an explorer."""

import re


def view(explorer, name):
    return explorer.locator(f"[data-view={name}]")


def node(explorer, title, pane="forward"):
    """The box whose first line starts with the word or words `title`."""
    heading = explorer.page.locator(".mg-title tspan:first-child", has_text=re.compile(f"^{re.escape(title)}$"))
    return view(explorer, pane).locator(".mg-box").filter(has=heading).first


def lit(explorer, pane):
    return view(explorer, pane).locator("[aria-selected=true]")


def panel(explorer, name):
    explorer.locator(f"[data-panel={name}]").click()
    return view(explorer, name)


def numbers(box):
    """The value and the gradient in a box."""
    return box.locator("> text:is(.mg-value, .mg-gradient, .mg-not-yet, .mg-not-kept, .mg-danger)")
