import os
import warnings

import pytest

import tb_optrace
from tests.support.browser import CHROMIUM, Tab, chromium
from tests.support.server import tensorboard


@pytest.fixture(scope="package")
def browser():
    if CHROMIUM is None:
        text = "NO CHROMIUM WAS FOUND, SO THE PAGE IS NOT TESTED. Install it, or set CHROMIUM."
        if os.environ.get("CI"):
            pytest.fail(text)
        warnings.warn(text, stacklevel=1)
        pytest.skip(text)
    with chromium() as running:
        yield running


@pytest.fixture(scope="package")
def server(browser, sample_logs):
    with tensorboard(sample_logs, "--path_prefix", "/some/prefix") as running:
        running.wait_for(tb_optrace.load(sample_logs).runs())
        yield running
        assert "Traceback" not in running.log.read_text()
        assert "security" not in running.log.read_text().lower()


@pytest.fixture
def open_tab(browser):
    tabs = []

    def make(url, **options):
        tabs.append(Tab(browser, url, **options))
        return tabs[-1]

    yield make
    for tab in tabs:
        tab.page.close()
        assert tab.problems == []


@pytest.fixture
def tab(open_tab, server):
    return open_tab(server.url)
