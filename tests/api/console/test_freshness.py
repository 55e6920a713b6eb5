"""The console says when it is out of date, and catches up as soon as it can."""

import signal

from tests.api.console.page import FIRST_COLUMN
from tests.api.console.timers import schedule
from tests.cli.shell import Shell, holding
from tests.helpers.http_calls import Api


def test_a_frozen_owner_is_shown_through_another_node(page, cluster):
    cluster.start(2, lease_s=60)
    owner, other = cluster.roles("shop")
    api = Api(other, "shop")
    schedule(api, "a")
    page.open(other, "timers?namespace=shop")
    page.shows(FIRST_COLUMN, ["a"])
    page.shows("#status", ["Live"])

    owner.process.send_signal(signal.SIGSTOP)
    page.shows("#status", ["Stale"])
    page.says("#banner", "out of date")
    owner.process.send_signal(signal.SIGCONT)
    page.shows("#status", ["Live"])
    schedule(api, "b")
    page.shows(FIRST_COLUMN, ["a", "b"])


def test_a_frozen_daemon_is_shown_and_the_page_catches_up_when_it_thaws(page, api, visit):
    schedule(api, "a")
    visit("timer", "id=a")
    page.says(".outlook", "has no subscriber")
    api.daemon.process.send_signal(signal.SIGSTOP)
    try:
        page.click("Pause")
        page.says(".toast", "waiting for the daemon to confirm")
        page.says("#banner", "out of date")
    finally:
        api.daemon.process.send_signal(signal.SIGCONT)
    page.says(".outlook", "it is paused")
    page.shows("#status", ["Live"])


def test_requests_that_are_never_answered_do_not_hold_up_the_recovery(page, api, gateway):
    schedule(api, "a")
    page.open(gateway, f"timer?namespace={api.namespace}&id=a")
    page.shows("#status", ["Live"])
    gateway.down = True
    page.shows("#status", ["Stale"])
    api("Cancel", id="a")
    gateway.down = False
    page.says(".outlook", "No timer has this id now.")
    page.says("td .badge", "cancelled")
    page.shows("#status", ["Live"])


def test_it_is_not_live_while_one_table_cannot_be_loaded(page, api, gateway):
    gateway.spoil("ListCallbacks", *[(502, "")] * 100)
    page.open(gateway, f"overview?namespace={api.namespace}")
    page.says(".tile", "Timers0")
    page.shows("#status", ["Stale"])


def test_a_hidden_tab_asks_for_nothing_and_is_stale_until_it_has_loaded(page, api, gateway):
    page.open(gateway, f"timers?namespace={api.namespace}")
    page.says(".empty", "No timers.")
    page.shows("#status", ["Live"])
    page.set_hidden(True)
    page.run("window.asked = 0; const real = fetch; fetch = (...all) => (asked++, real(...all))")
    schedule(api, "a")
    page.run("const now = performance.now.bind(performance); performance.now = () => now() + 6e4")
    page.run("(await import('./console/poll.js')).refreshAll()")
    assert page.run("return asked") == 0

    gateway.down = True
    page.set_hidden(False)
    assert page.texts("#status") == ["Stale"]
    gateway.release()
    page.shows(FIRST_COLUMN, ["a"])
    page.shows("#status", ["Live"])


def test_only_a_load_that_is_always_slow_is_repeated_less_often(page, visit):
    visit("history")
    page.shows("#status", ["Live"])
    pauses = page.run(
        """
        const { Poll } = await import("./console/poll.js");
        const [now, realTimeout] = [performance.now.bind(performance), setTimeout];
        let [ahead, tookMs, pauseMs] = [0, 0, 0];
        performance.now = () => now() + ahead;
        window.setTimeout = (run, ms) => ((pauseMs = ms), realTimeout(run, ms));
        const poll = new Poll(async () => (ahead += tookMs), new AbortController());
        await null;
        const pauses = [];
        for (tookMs of [20_000, 0, 10_000, 10_000]) {
          await poll.refresh();
          pauses.push(pauseMs);
        }
        return pauses;
        """
    )
    assert pauses[:3] == [2000] * 3
    assert pauses[3] > 100_000


def test_lateness_is_of_the_last_minute_only_for_a_minute(page, api, visit):
    schedule(api, "a", delay="0s")
    api("AdvanceClock", by="7200s")
    visit("overview")
    page.says(".tile", "Timers1")
    with holding(Shell(api.daemon.address, api.namespace), "carts"):
        page.says(".tile", "p99over 1 hin the last minute")
        page.run("const now = Date.now; Date.now = () => now() + 3_600_000")  # as after a sleep
        page.says(".tile", "p99over 1 hsince start-up")
