"""Nothing that one token could see stays for the next."""

import signal
from contextlib import closing

import pytest

from tests.api.console.gateway import Gateway
from tests.api.console.page import FIRST_COLUMN
from tests.api.console.timers import make_dead, schedule
from tests.harness import until
from tests.helpers.http_calls import Api

OTHERS = "root admin *\nwatcher metrics *\n"


@pytest.fixture
def tokens(tmp_path):
    path = tmp_path / "tokens"
    path.write_text(f"{OTHERS}ann write shop\n")
    return path


@pytest.fixture
def api(start_daemon, tokens):
    api = Api(start_daemon("--tokens-file", tokens), "shop", "root")
    schedule(api, "secret-id", payload=b"secret payload")
    make_dead(api, "secret-dead", payload=b"secret letter")
    return api


def replace(path, text):
    """In one step, so that the daemon never reads half of it."""
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def shown(page):
    return page.run("return document.title + document.body.textContent")


def test_the_page_is_cleared_when_a_token_loses_its_role_or_is_revoked(page, api, visit, tokens):
    visit("dead-letters")
    page.sign_in("ann")
    page.click("Details")
    page.shows("dialog pre", ["secret letter"])
    replace(tokens, f"{OTHERS}ann metrics shop\n")
    page.says("main .problem", "needs the read role")
    assert "secret" not in shown(page)

    replace(tokens, f"{OTHERS}ann write shop\n")
    page.go("timer?namespace=shop&id=secret-id")
    page.shows("pre", ["secret payload"])
    page.click("Cancel")
    page.says("dialog", "secret-id")
    replace(tokens, OTHERS)
    page.shows("dialog h2", ["Sign in"])
    assert "secret" not in shown(page)
    assert "shop" not in shown(page)
    assert page.texts("#status") == ["Signed out"]
    assert page.run("return (await import('./console/stats.js')).stats.points") == []

    page.sign_in("watcher")
    page.says("main .problem", "needs the read role")
    assert "secret" not in shown(page)


def test_a_change_is_never_sent_with_the_next_users_token(page, api):
    with closing(Gateway(api.daemon)) as gateway:
        page.open(gateway, "timers?namespace=shop")
        page.sign_in("ann")
        gateway.spoil("Pause", (401, '{"code": "UNAUTHENTICATED", "message": "revoked"}'))
        page.click("Pause")
        page.sign_in("root")
        page.shows(FIRST_COLUMN, ["secret-id"])
        assert len(gateway.sent("Pause")) == 1

        gateway.spoil("RunNow", "hold")
        page.click("Run now")
        page.click("Run timer", "dialog")
        until(lambda: gateway.held)
        page.click("Sign out", "header")
        page.says(".toast", "Run now: the outcome is unknown")
        assert "secret" not in shown(page)


def test_signing_out_clears_the_page_even_if_the_daemon_is_frozen(page, api, visit):
    visit("overview")
    page.sign_in("ann")
    page.says("td", "secret-id")
    api.daemon.process.send_signal(signal.SIGSTOP)
    page.click("Sign out", "header")
    assert page.texts("main *") == []
    assert "shop" not in shown(page) + page.browser.current_url
    api.daemon.process.send_signal(signal.SIGCONT)
    page.shows("dialog h2", ["Sign in"])
