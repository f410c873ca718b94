"""The explorer outside JupyterLab, and its accessibility. These need more than the test suite installs:

pip install notebook voila marimo
npm install --no-save axe-core
pytest tests/browser/other_hosts.py
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from browser import scenarios
from browser.finding import node, numbers, panel
from browser.jupyter_lab import jupyter_server, serving, write_notebook
from playwright.sync_api import expect

AXE = Path(os.environ.get("AXE", Path(__file__).parents[2] / "node_modules" / "axe-core" / "axe.min.js"))
LOAD = "%load_ext mindgrad\nimport mindgrad as mg"
MARIMO = """
import marimo
app = marimo.App()

@app.cell
def _():
    import mindgrad as mg
    mg.explore(lambda x, w: mg.tanh(x * w + 6.5), 2.0, -3.0)
    return
"""


@pytest.fixture
def page(server):
    """A page that can reach only this machine."""
    with server.page.context.new_page() as page:
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), lambda route: route.abort())
        yield page


def assert_is_live(page):
    """Selecting works in the browser, and the slider needs the kernel."""
    explorer = page.locator("[data-mindgrad=explorer]")
    expect(numbers(node(explorer, "x"))).to_have_text(["2", "∇ −2.36"], timeout=60_000)
    node(explorer, "x").click()
    panel(explorer, "whatif").get_by_label("Value", exact=True).fill("2.1")
    expect(numbers(node(explorer, "x"))).to_have_text(["2.1", "∇ −2.88"])
    assert explorer.bounding_box()["width"] > 600
    expect(page.locator("img[src^='data:image/svg']:visible")).to_have_count(0)


def test_notebook_7(page, tmp_path):
    write_notebook(tmp_path / "a.ipynb", LOAD, scenarios.NEURON)
    with jupyter_server(tmp_path, "notebook") as (address, token):
        page.goto(f"{address}/notebooks/a.ipynb?token={token}")
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"{kernel}?.status === 'idle'", timeout=90_000)
        page.evaluate("() => { window.jupyterapp.commands.execute('notebook:run-all-cells') }")
        assert_is_live(page)


def test_voila(page, tmp_path):
    write_notebook(tmp_path / "a.ipynb", LOAD, scenarios.NEURON)
    with serving(tmp_path, "voila a.ipynb --no-browser --Voila.ip=127.0.0.1 --port={port} --token={token}") as served:
        page.goto("{}/?token={}".format(*served))
        assert_is_live(page)


def test_marimo(page, tmp_path):
    (tmp_path / "a.py").write_text(MARIMO.lstrip())
    with serving(
        tmp_path, "marimo run a.py --headless --host 127.0.0.1 --port {port} --token-password {token}"
    ) as served:
        page.goto("{}/?access_token={}".format(*served))
        assert_is_live(page)
        expect(page.locator("mark")).to_contain_text("mg.explore")


def test_nbconvert_shows_the_picture(server, page):
    server.clear()
    server.run(scenarios.NEURON)
    server.page.evaluate("() => window.jupyterapp.commands.execute('docmanager:save')")
    subprocess.run([sys.executable, "-m", "nbconvert", "--to=html", "test.ipynb"], cwd=server.folder, check=True)
    page.goto((server.folder / "test.html").as_uri())
    shown = page.locator(".jp-OutputArea img:visible")
    expect(shown).to_have_count(1)
    assert shown.evaluate("(image) => image.naturalWidth") > 600


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_axe_finds_no_serious_fault(lab, theme):
    lab.page.evaluate(AXE.read_text())
    lab.theme(theme)
    faults = set()

    def audit(part):
        lab.page.wait_for_timeout(400)
        for fault in part.evaluate("async (root) => (await axe.run(root)).violations"):
            if fault["impact"] in ("serious", "critical"):
                faults.update(f"{fault['id']}: {found['html'][:120]}" for found in fault["nodes"][:2])

    for code in (scenarios.MASKED_ROOT, scenarios.MLP):
        explorer = lab.explore(code)
        audit(explorer)
        explorer.locator("[data-view=forward] .mg-op").first.click()
        for tab in explorer.locator("[data-panel]").all():
            tab.click()
            audit(explorer)
        lab.clear()
    explorer = lab.explore(scenarios.RNN)
    node(explorer, "loop ×200").click()
    audit(explorer)
    audit(lab.run(scenarios.FIT).locator("[data-mindgrad]"))
    audit(lab.explore("mg.explore(session)"))
    assert sorted(faults) == []
