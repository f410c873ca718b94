import pytest
from browser.jupyter_lab import jupyter_lab


@pytest.fixture(scope="package")
def server():
    with jupyter_lab() as lab:
        yield lab


@pytest.fixture
def lab(server):
    """The shared JupyterLab with an empty notebook and an empty cache. No test may cause an error or a request."""
    server.clear()
    server.run("mg.clear_cache()")
    server.problems.clear()
    yield server
    assert server.problems == []
