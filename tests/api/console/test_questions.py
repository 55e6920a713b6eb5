"""Will it go out, did it fire, and what did the receiver say?"""

from datetime import datetime, timedelta

from tests.api.console.page import FIRST_COLUMN
from tests.api.console.timers import dead_ids, deliver, make_dead, schedule
from tests.cli.shell import Shell, holding
from tests.harness import free_port, until

IDS = "tbody a.id"
OUTCOMES = "td .badge"


def test_a_timer_says_why_it_will_not_go_out(page, api, visit):
    api("RegisterCallback", name="hook", webhook={"url": f"http://127.0.0.1:{free_port()}/"})
    schedule(api, *(f"probe-{n}" for n in range(30)), callback="hook", delay="0s")
    for id, callback in ("a", "mail"), ("b", "hook"), ("c", "carts"), ("d", "jobs"):
        schedule(api, f"t-{id}", callback=callback, labels={"shown": "yes"})
    schedule(api, "another", callback="carts")
    api("Pause", callback="mail")
    until(lambda: api("ListCallbacks", namePrefix="hook")["callbacks"][0]["originDown"])
    schedule(api, "held", callback="jobs", delay="0s")
    with holding(Shell(api.daemon.address, api.namespace), "jobs"):
        visit("timers", "labels=shown=yes")
        page.shows("td small.warn", ["callback paused", "webhook down", "no subscriber"])
        api("Pause", id="t-c")
        for id, words in {
            "a": "it will not go out: the callback “mail” is paused.",
            "b": "it will not go out: the webhook of “hook” is down.",
            "c": "it will not go out: it is paused, and “carts” has no subscriber.",
            "d": "Nothing stands in its way.",
        }.items():
            page.go(f"timer?namespace={api.namespace}&id=t-{id}")
            page.says(".outlook", words)
    api("CancelMany", callback="hook")


def test_a_receivers_reason_is_readable_wherever_the_failure_is(page, api, visit, start_receiver):
    reason = "The ledger is closed for the night. " * 12 + "Ask Bea."
    receiver = start_receiver(lambda request: request.answer(500, reason.encode()))
    webhook = {"url": f"{receiver.url}/x"}
    api("Schedule", id="bill", webhook=webhook, delay="0s", retry={"maxAttempts": 1})
    until(lambda: dead_ids(api))
    cut = """return [...document.querySelectorAll(".prose, td")]
               .filter((e) => e.scrollWidth > e.clientWidth
                           || e.scrollHeight > e.clientHeight + 1)"""
    for name, query in ("history", ""), ("timer", "id=bill"), ("dead-letters", ""):
        visit(name, query)
        page.says("td .prose", reason)
        assert page.run(cut) == []
    page.click("Details")
    page.says("dialog dd", f"answered 500 Internal Server Error: {reason}")


def test_history_has_pages_and_filters_also_for_a_finished_timer(page, api, visit):
    deliver(api, "nightly", fail={"reason": "no stock", "permanent": True})
    start = datetime.fromisoformat(api("AdvanceClock", by="600s")["now"])
    deliver(api, *(f"other-{n}" for n in range(50)))
    deliver(api, "nightly")
    visit("history")
    page.until(lambda: len(page.texts(IDS)) == 50)
    page.click("Next")
    page.shows(OUTCOMES, ["delivered", "dead"])
    page.search("prefix", " night")
    page.shows(IDS, ["nightly"] * 2)

    page.click("nightly")
    page.says(".outlook", "It was delivered at")
    page.shows(OUTCOMES, ["delivered", "dead"])
    page.click("dead", "select")
    page.shows(OUTCOMES, ["dead"])
    page.click("dropped", "select")
    page.says(".empty", "No outcome matches.")

    with page.emulating(
        "Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"}, {"timezoneId": ""}
    ):
        local = f"{start + timedelta(hours=5, minutes=25):%Y-%m-%dT%H:%M}"
        for bound, outcome in ("from", "delivered"), ("before", "dead"):
            visit("timer", f"id=nightly&{bound}={local}")
            page.shows(OUTCOMES, [outcome])
        schedule(api, "later")
        for name in "overview", "timers", "dead-letters", "history":
            visit(name)
            page.says("td time", " UTC+5:30")


def test_an_exact_match_comes_first_however_it_was_pasted(page, api, visit):
    schedule(api, *(f"cart-4{n}" for n in range(60)))
    schedule(api, "cart-4", " spaced", delay="9999s")
    visit("timers")
    for text in " cart-4\u00a0", '"cart-4"':
        page.search("prefix", text)
        page.until(lambda: page.texts(IDS)[:2] == ["cart-4", "cart-40"])
    page.search("prefix", '" spaced"')
    page.shows(IDS, [" spaced"])


def test_back_returns_to_the_same_page_and_an_emptied_one_gives_way(page, api, visit):
    make_dead(api, *(f"d-{n}" for n in range(51)))
    visit("dead-letters", "prefix=d-")
    page.says("td", "d-")
    page.click("Next")
    page.says(".pager", "Page 2")
    [last] = page.texts(IDS)
    page.click(last)
    page.shows("h1", [last])
    page.browser.back()
    page.says(".pager", "Page 2")
    page.shows(IDS, [last])
    page.click("Delete")
    page.click("Delete", "dialog")
    page.until(lambda: len(page.texts(IDS)) == 50)
    page.search("prefix", "none")
    page.says(".empty", "No dead letter matches.")


def test_due_next_keeps_ahead_of_300_events_a_second(page, api, gateway):
    rows = [
        {"schedule": {"id": f"t{n}", "callback": "c", "delay": f"{n / 300:.3f}s"}}
        for n in range(1, 2400)
    ]
    api("Batch", operations=rows)
    page.open(gateway, f"overview?namespace={api.namespace}")
    page.until(lambda: len(page.texts(IDS)) == 7)
    assert 300 < int(page.texts(IDS)[0][1:]) <= 3 * 300
    gateway.spoil("List", *["hold"] * 10)
    now = api("AdvanceClock", by="3s")["now"]
    latest = "return (await import('./console/stats.js')).stats.latest.now"
    page.until(lambda: page.run(latest) == now)
    shown = [int(id[1:]) for id in page.texts(IDS)]
    assert len(shown) == 7
    assert min(shown) > 4 * 300


def test_a_retry_says_what_will_really_happen(page, api, gateway):
    make_dead(api, "a", "b", "c")
    api("Pause", callback="jobs")
    page.open(gateway, f"dead-letters?namespace={api.namespace}")
    page.click_in_row("a", "Retry")
    why = "will not go out yet: the callback “jobs” is paused."
    page.says(".toast.warn", f"Queued 1 dead letter. It {why}")
    page.click("Retry all")
    page.says("dialog", f"will be queued. They {why}")
    page.click("Go back", "dialog")

    page.until(lambda: len(page.texts(IDS)) == 2)
    gateway.spoil("ListDeadLetters", *["hold"] * 10)
    api("DeleteDeadLetters", filter={"timerId": "b"})
    page.click_in_row("b", "Retry")
    page.says(".toast.warn", "Already retried or deleted. Nothing was changed.")


def test_cancelling_with_events_out_leaves_none_and_says_so(page, api, visit):
    schedule(api, "a-1", delay="0s")
    schedule(api, "a-2", "a-3")
    with holding(Shell(api.daemon.address, api.namespace), "carts", room=1):
        visit("timers", "prefix=a-")
        page.click("Cancel all matching")
        page.click("Cancel timers", "dialog")
        page.says(".toast", "Cancelled 3 timers. For 1 of them an event had been sent already.")
    assert api.timer_ids() == set()


def test_run_now_asks_before_it_uses_up_a_one_shot_timer(page, api, visit):
    schedule(api, "a")
    visit("timers")
    page.click("Run now")
    page.says("dialog", "will not fire again at its deadline")
    assert api("Get", id="a")["timer"]["state"] == "TIMER_STATE_WAITING"
    page.click("Run timer", "dialog")
    page.says(".toast", "“a” is due now. It will not go out yet: “carts” has no subscriber.")


def test_a_retried_run_of_a_series_goes_by_the_series_id(page, api, visit):
    deliver(api, "report", every="3600s", fail={"reason": "no", "permanent": True})
    api("RetryDeadLetters", filter={"all": True})
    visit("timers")
    page.shows(FIRST_COLUMN, ["report", "report"])
    visit("timer", "id=report")
    page.click("An earlier run")
    page.says("dd", "once, as one run of this timer")
    page.shows("h1", ["report"])
    page.shows(OUTCOMES, ["dead"])
    page.click("Cancel")
    page.says("dialog", "This run of “report”")
    page.click("Cancel timer", "dialog")
    page.says(".outlook", "This run has ended.")
    assert (page.texts("h1"), api.timer_ids()) == (["report"], {"report"})


def test_a_timer_behind_a_retried_run_names_the_series(page, api, visit):
    deliver(api, "report", every="3600s", key="k", fail={"reason": "no", "permanent": True})
    api("RetryDeadLetters", filter={"all": True})
    schedule(api, "next", callback="jobs", delay="0s", key="k")
    with holding(Shell(api.daemon.address, api.namespace), "jobs", room=1):
        visit("timers", "prefix=next")
        page.shows(".blocker a", ["report"])
        page.click("next")
        page.says(".outlook", "blocked behind report, which has the key “k” and is in flight")


def test_disk_use_is_shown(page, api, visit):
    visit("overview")
    page.says(".tile", "room for")
    tiles = "return [...document.querySelectorAll('.tile p')].map((e) => e.textContent)"
    assert page.run(tiles)[-1].endswith("iB")


def test_a_finished_timer_is_found_among_others_that_start_with_its_id(page, api, visit):
    deliver(api, "cart-42")
    schedule(api, "cart-420")
    visit("timers", "prefix=cart-420")
    page.shows(IDS, ["cart-420"])
    assert "See what became" not in page.run("return document.body.innerText")
    page.search("prefix", "cart-42")
    page.says("main a", "See what became")
    page.click("See what became of this id.")
    page.says(".outlook", "It was delivered at")


def test_a_timer_in_the_backlog_of_a_busy_receiver_says_that_it_waits(page, api, visit):
    schedule(api, "first", delay="0s")
    with holding(Shell(api.daemon.address, api.namespace), "carts"):
        schedule(api, "second", delay="0s")
        api("AdvanceClock", by="20s")
        visit("timer", "id=second")
        page.says(".outlook", "It fell due 20 s ago, and waits its turn")
