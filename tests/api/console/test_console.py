"""The console in Chromium, on real daemons."""

import json
from urllib.parse import quote

from selenium.webdriver.common.keys import Keys

from tests.api.console.page import FIRST_COLUMN
from tests.api.console.timers import deliver, schedule
from tests.helpers.http_calls import Api
from tests.helpers.instrumented import WallClock, instrumented

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def test_the_overview_shows_totals_what_is_due_next_backlogs_and_live_charts(page, api, visit):
    schedule(api, "later", delay="7200s")
    schedule(api, "sooner", delay="90s")
    schedule(api, "overdue", callback="mail", delay="0s")
    visit("overview")
    page.says(".tile", "Timers3")
    page.shows("tbody a.id", ["sooner", "later"])
    page.says("tr", "soonercartsno subscriberin 1 min 30 s")
    page.says("tr", "mailno subscriber11now")

    deliver(api, "a", "b")
    page.says(".tile", "Delivered2")
    plotted = """const { stats } = await import("./console/stats.js");
                 return stats.points.some((point) => point.delivered > 0)
                     && stats.points.some((point) => point.p99 > 0)"""
    page.until(lambda: page.run(plotted))
    assert page.run(
        "return [...document.querySelectorAll('canvas')].map((c) => c.width > 300)"
    ) == [True, True]


def test_rates_and_quantiles_come_from_differences_and_skip_restarts(page, visit):
    visit("history")

    def difference(before, after, seconds):
        script = "return (await import('./console/stats.js')).difference(...arguments)"
        return page.run(script, before, after, seconds)

    def stats(scheduled, counts, **outcomes):
        lateness = {"latenessBoundsSeconds": [1, 3], "latenessCounts": list(map(str, counts))}
        return {"scheduled": str(scheduled), "outcomes": outcomes, **lateness}

    before = stats(10, [500, 0, 0], delivered="5")
    after = stats(30, [525, 50, 25], delivered="9", failed="1", dead="1")
    rates = {"scheduled": 10, "delivered": 2, "failed": 1}
    assert difference(before, after, 2) == {**rates, "counts": [25, 50, 25], "p50": 2, "p99": 3}
    assert difference(after, after, 1)["p99"] is None
    assert difference(after, before, 1) == {}
    assert difference(before, after, 60) == {}


def test_timers_are_paged_searched_and_cancelled_in_bulk(page, api, visit):
    carts = [f"cart-{number:02}" for number in range(52)]
    schedule(api, *carts, "other")
    visit("timers")
    page.shows(FIRST_COLUMN, carts[:50])
    page.click("Next")
    page.shows(FIRST_COLUMN, [*carts[50:], "other"])

    page.point_at("tbody button")  # Rows hold still under a pointer, but not for a search.
    page.press("/", "cart-5", Keys.ENTER)
    page.shows(FIRST_COLUMN, carts[50:])
    page.browser.refresh()
    page.shows(FIRST_COLUMN, carts[50:])
    page.click("Cancel all matching")
    page.click("Cancel timers", "dialog")
    page.says(".toast", "Cancelled 2 timers.")
    page.says(".empty", "No timer matches.")
    assert api.timer_ids() == {*carts[:50], "other"}


def test_a_timer_is_paused_resumed_run_and_cancelled_by_keyboard_alone(page, api, visit):
    schedule(api, "a")
    visit("history")
    page.says("h1", "History")
    page.press("2")
    page.shows(FIRST_COLUMN, ["a"])
    page.tab_to("Pause")

    page.press(Keys.ENTER)
    page.until(lambda: page.focused == "Resume")
    assert api("Get", id="a")["timer"]["state"] == "TIMER_STATE_PAUSED"
    page.press(Keys.ENTER)
    page.until(lambda: page.focused == "Pause")

    page.press(Keys.TAB, Keys.ENTER)
    page.until(lambda: page.focused == "Go back")
    page.press(Keys.ESCAPE)
    page.shows("dialog", [])
    assert api.timer_ids() == {"a"}
    page.press(Keys.ENTER, Keys.TAB, Keys.ENTER)
    page.says(".toast", "Cancelled “a”.")
    assert api.timer_ids() == set()


def test_a_timers_page_shows_its_schedule_and_then_its_history(page, api, visit):
    schedule(api, "report", cron="0 9 * * MON", timezone="Europe/Berlin", payload=b"\xff\0")
    visit("timer", "id=report")
    page.says("dd", "0 9 * * MON (Europe/Berlin)")
    page.shows("pre", ["ff 00"])
    page.click("Run now")
    page.says(".toast", "is due now")
    assert api("ListCallbacks")["callbacks"][0]["due"] == "1"
    page.click("Cancel")
    page.click("Cancel timer", "dialog")
    page.says(".outlook", "No timer has this id now. It was cancelled at ")
    page.says("td .badge", "cancelled")


def test_a_callback_is_paused_and_a_webhook_shows_only_its_origin(page, api, visit):
    schedule(api, "a")
    api("RegisterCallback", name="hook", webhook={"url": f"http://127.0.0.1:1/{api.namespace}"})
    visit("callbacks")
    page.click_in_row("carts", "Pause")
    page.shows("td .badge", ["paused", "webhook"])
    assert api("ListCallbacks")["callbacks"][0]["paused"]
    assert "http://127.0.0.1:1" in page.texts("td")
    page.search("prefix", "ho")
    page.shows(FIRST_COLUMN, ["hook"])


def test_dead_letters_are_retried_and_deleted(page, api, visit):
    deliver(api, "a", "b", "c", fail={"reason": "no stock", "permanent": True})
    visit("dead-letters")
    page.says("td", "no stock")
    page.click_in_row("a", "Retry")
    page.until(lambda: sorted(page.texts(FIRST_COLUMN)) == ["b", "c"])
    page.click_in_row("b", "Delete")
    page.click("Delete", "dialog")
    page.shows(FIRST_COLUMN, ["c"])
    page.click("Retry all")
    page.click("Retry", "dialog")
    page.says(".empty", "No dead letters.")
    assert api.timer_ids() == {"a", "c"}


def test_ids_payloads_and_errors_stay_text_on_every_page(page, api, visit):
    id = f"{MARKUP} #?&id=%41+\u202egpj"
    shown = id.replace("\u202e", "\\u202e")
    deliver(api, id, payload=MARKUP.encode(), fail={"reason": MARKUP, "permanent": True})
    schedule(api, id, payload=MARKUP.encode())

    def assert_no_markup():
        assert page.texts("body script, body img[onerror]") == []
        assert page.browser.title.endswith("timerd")

    visit("timers", f"prefix={quote(id)}")
    for key, title in ("", "Timers"), ("1", "Overview"), ("5", "History"), ("4", "Dead letters"):
        page.press(key)
        page.says("h1", title)
        page.shows("tbody a.id", [shown])
        assert_no_markup()
    page.click("Details")
    page.shows("dialog pre", [MARKUP])
    assert MARKUP in page.texts("dialog dd")
    page.press(Keys.ESCAPE)
    page.run("document.querySelector('tbody a.id').click()")
    page.shows("h1", [shown])
    page.shows("main pre", [MARKUP])
    page.click("Pause")
    page.says(".toast", shown)
    assert_no_markup()


def test_it_asks_for_a_token_keeps_to_its_rights_and_outlives_a_restart(
    page, start_daemon, tmp_path
):
    tokens = tmp_path / "tokens"
    tokens.write_text("reader read bank shop\nwriter write *\n")
    daemon = start_daemon("--tokens-file", tokens)
    for name in "bank", "shop", "secret":
        schedule(Api(daemon, name, "writer"), f"{name}-1")

    page.open(daemon, "timers")
    page.says("dialog", "asks for a token")
    page.press("wrong", Keys.ENTER)
    page.says("dialog", "does not know that token")
    page.press(" reader ", Keys.ENTER)
    page.shows(FIRST_COLUMN, ["bank-1"])
    page.shows("#namespace option", ["bank", "shop"])
    page.click("shop", "header")
    page.shows(FIRST_COLUMN, ["shop-1"])
    assert "reader" not in page.browser.current_url + page.run(
        "return JSON.stringify(localStorage)"
    )

    daemon.kill()
    page.shows("#status", ["Offline"])
    daemon.start()
    page.shows("#status", ["Live"])
    page.click("Sign out", "header")
    page.says("dialog", "asks for a token")
    assert page.texts(FIRST_COLUMN) == []


def test_the_theme_can_be_switched_and_is_remembered(page, visit):
    def red():
        return int(
            page.run("return getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]
        )

    visit("history")
    assert red() > 200
    page.run("document.getElementById('theme').click()")
    page.browser.refresh()
    assert red() < 50
    page.run("document.getElementById('theme').click()")
    assert red() > 200


def test_a_replaced_run_with_those_it_stands_for_and_the_zone_of_a_series(page, api, visit):
    schedule(api, "a", delay="0s", every="10s")
    api("AdvanceClock", by="35s")
    schedule(api, "a", ifExists="IF_EXISTS_REPLACE")
    visit("timer", "id=a")
    page.shows("td .badge", ["replaced"])
    page.says("td", "replaced or moved while this run was owed. · Earlier runs included: 3")

    schedule(api, "b", every="259200s", timezone="America/Chicago")
    visit("timer", "id=b")
    page.says("dd", "Every 3 days at the same local time (America/Chicago)")


def test_a_held_clock_is_shown_until_its_step_is_undone(page, start_daemon, tmp_path):
    wall = WallClock(tmp_path / "clock")
    quick = {"timerd.runtime.alarm:_STEP_CHECK_S": 0.02}
    daemon = start_daemon(command=instrumented(quick, wall.file))
    schedule(Api(daemon, "default"), "a")
    page.open(daemon, "timer?id=a")
    page.shows("#status", ["Live"])
    wall.shift(3 * 86_400)
    page.shows("#status", ["Held"])
    page.says("#banner", "The clock has jumped over a day ahead")
    page.says(".outlook", "clock is held")
    wall.shift(0)
    page.shows("#status", ["Live"])


def test_nodes_and_owners_are_shown_only_in_a_cluster(page, visit):
    visit("cluster")
    page.says(".empty", "This daemon stands alone.")
    assert "Cluster" not in page.texts("nav a")

    cluster = {
        "nodes": [{"id": "n1", "address": "a:1"}, {"id": "n2", "address": "b:1", "leaving": True}],
        "placements": [{"namespace": "shop", "owner": "n1", "epoch": "7"}],
        "nodeId": "n1",
        "lostNodes": [],
    }
    answer_as_a_cluster = f"""
        const real = fetch;
        window.fetch = async (url, options) =>
          url.endsWith("GetCluster") ? Response.json({json.dumps(cluster)}) : real(url, options);
    """
    devtools = page.browser.execute_cdp_cmd
    script = devtools("Page.addScriptToEvaluateOnNewDocument", {"source": answer_as_a_cluster})
    visit("overview")
    devtools("Page.removeScriptToEvaluateOnNewDocument", script)
    page.click("Cluster", "nav")
    page.says("footer", "7 pages")
    page.shows("tbody tr", ["n1a:1upthis node1", "n2b:1leaving0", "shopn17"])
