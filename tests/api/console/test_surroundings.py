"""The console on a phone, by keyboard, under each role, over TLS and behind a proxy."""

from contextlib import closing

import pytest
from selenium.webdriver.common.keys import Keys

from tests.api.console.gateway import Gateway
from tests.api.console.page import FIRST_COLUMN, NONE
from tests.api.console.timers import make_dead, schedule
from tests.client.nginx import Nginx
from tests.harness import Daemon
from tests.helpers.certificates import Certificates
from tests.helpers.docs import blocks
from tests.helpers.http_calls import Api

TOKENS = """
root admin *
writer write shop
reader read shop
watcher metrics *
newcomer write empty
tenants write tenant-*
"""
CHANGES = {"Run now", "Pause", "Cancel", "Cancel all matching", "Retry", "Delete all"}
LONG = "order-" + "0123456789" * 12
PAGES = ["overview?", "timers?prefix=a", "timer?id=a", "callbacks?", "dead-letters?", "history?"]


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "tokens").write_text(TOKENS)
    with closing(Daemon(folder / "data", "--tokens-file", folder / "tokens")) as daemon:
        api = Api(daemon.start(), "shop", "root")
        make_dead(api, "a")
        schedule(api, "a")
        yield daemon


@pytest.mark.parametrize(
    ("token", "changes"), [("root", True), ("writer", True), ("reader", False)]
)
def test_buttons_are_offered_only_to_roles_that_may_press_them(page, guarded, token, changes):
    page.open(guarded, "namespaces")
    page.sign_in(token)
    page.says("td", "shop")
    offered = set()
    for route in PAGES:
        page.go(f"{route}&namespace=shop")
        page.loaded()
        offered.update(page.texts("main button"))
    assert offered & CHANGES == (CHANGES if changes else set())


def test_the_metrics_role_is_shown_and_asks_for_only_what_it_may_see(page, guarded):
    with closing(Gateway(guarded)) as gateway:
        page.open(gateway)
        page.sign_in("watcher")
        page.says(".tile", "Timers1")
        page.shows("nav a", ["Overview", "Namespaces"])
        page.press("/", "2")
        page.shows("tbody tr", [f"shop101{NONE}"])
        assert {rpc for rpc, _ in gateway.calls} == {"ListNamespaces", "Stats"}


@pytest.mark.parametrize(
    ("token", "route", "namespace"),
    [
        ("newcomer", "timers", "empty"),
        ("newcomer", "timers?namespace=default", "empty"),
        ("tenants", "timers", "tenant-"),
    ],
)
def test_a_token_lands_in_its_own_namespace_while_that_is_empty(
    page, guarded, token, route, namespace
):
    page.open(guarded, route)
    page.sign_in(token)
    page.says(".empty", "No timers.")
    page.shows("#namespace option", [namespace])
    page.shows("#status", ["Live"])


def test_nothing_to_press_is_off_a_narrow_screen(page, api, visit):
    make_dead(api, "a", LONG, labels={"user": LONG})
    schedule(api, "a", f"a-{LONG}", cron="0 9 * * MON", timezone="Europe/Berlin", key=LONG)
    outside = """const width = arguments[0];
        const all = [...document.querySelectorAll("button, input, select, nav a, dialog")];
        const out = all.filter((e) => e.getBoundingClientRect().right > width)
                       .map((e) => e.outerHTML);
        return document.documentElement.scrollWidth > width ? ["the page", ...out] : out"""

    def check():
        for width in 360, 800:
            with page.narrowed(width):
                page.until(lambda width=width: page.run(outside, width) == [])

    visit("cluster")
    for route in [*PAGES, "namespaces?", "dead-letters?"]:
        page.go(f"{route}&namespace={api.namespace}")
        page.loaded()
        check()
    page.click("Details")
    page.says("dialog", "no stock")
    check()
    page.until(lambda: page.run("return innerWidth") > 800)


def test_a_failure_is_found_read_and_retried_by_keyboard_alone(page, api, visit):
    make_dead(api, "a")
    visit("overview")
    page.says(".tile", "Dead letters1")
    page.press("/", "a", Keys.ENTER)
    page.says(".empty", "No timer matches.")
    page.tab_to("See what became of this id.")
    page.press(Keys.ENTER)
    page.says("td", "Details")
    page.tab_to("Details")
    page.press(Keys.ENTER)
    page.says("dialog", "no stock")
    page.press(Keys.ESCAPE)
    page.until(lambda: page.focused == "Details")
    page.press(Keys.TAB, Keys.ENTER)
    page.says(".toast", "1 dead letter.")
    assert api.timer_ids() == {"a"}


def test_it_works_behind_nginx_under_a_path(page, api, tmp_path):
    schedule(api, "a")
    [server] = blocks("docs/console.md", "nginx")
    server = server.replace("8080", "50052").replace("127.0.0.1:8051", api.daemon.http_address)
    with closing(Nginx(tmp_path, server, api.daemon)) as nginx:
        page.open_url(f"http://{nginx.address}/timerd#/timers?namespace={api.namespace}")
        page.shows(FIRST_COLUMN, ["a"])
        page.click("Pause")
        page.says(".toast", "Paused “a”.")
        page.browser.get("about:blank")


def test_it_works_over_tls(page, start_daemon, tmp_path):
    files = Certificates(tmp_path)
    daemon = start_daemon("--tls-cert", files.cert, "--tls-key", files.key, "--token", "root")
    with page.emulating("Security.setIgnoreCertificateErrors", {"ignore": True}, {"ignore": False}):
        page.open_url(f"https://{daemon.http_address}/#/timers")
        page.sign_in("root")
        page.says(".empty", "No timers.")
        page.shows("#status", ["Live"])
        page.browser.get("about:blank")
