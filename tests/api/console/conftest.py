"""Fixtures: a browser, and a namespace for the console to show."""

from contextlib import closing

import pytest

from tests.api.console.gateway import Gateway
from tests.api.console.page import Page, start_browser
from tests.helpers.http_calls import Api


@pytest.fixture(scope="session")
def browser():
    with start_browser() as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = Page(browser)
    yield page
    page.run("try { sessionStorage.clear() } catch {}")
    browser.get("about:blank")
    assert page.faults() == []


@pytest.fixture
def api(manual_daemon, namespace):
    return Api(manual_daemon, namespace)


@pytest.fixture
def visit(page, api):
    def visit(name, query=""):
        page.open(api.daemon, f"{name}?namespace={api.namespace}&{query}")

    return visit


@pytest.fixture
def gateway(api):
    with closing(Gateway(api.daemon)) as gateway:
        yield gateway
