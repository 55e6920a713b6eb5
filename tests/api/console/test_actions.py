"""A button acts once, on what is shown, and says truly what came of it."""

import json

import pytest
from selenium.webdriver.common.keys import Keys

from tests.api.console.page import FIRST_COLUMN
from tests.api.console.timers import dead_ids, make_dead, schedule
from tests.harness import until
from tests.helpers.http_calls import Api

BAD_GATEWAY = 502, "<h1>Bad Gateway</h1>"


def refusal(status, code):
    return status, json.dumps({"code": code, "message": "no"})


@pytest.mark.parametrize("verb", ["Delete", "Retry"])
def test_all_dead_letters_means_those_of_the_filter_that_is_typed(page, api, visit, verb):
    make_dead(api, "a-1", "a-2", "b-1")
    visit("dead-letters")
    page.says("td", "b-1")
    page.type("prefix", "a-")
    page.click(f"{verb} all")
    page.shows("dialog h2", [f"{verb} 2 dead letters?"])
    assert sorted(page.texts(FIRST_COLUMN)) == ["a-1", "a-2"]
    page.click(verb, "dialog")
    page.says(".toast", "2 dead letters.")
    assert dead_ids(api) == ["b-1"]


def test_cancel_all_takes_the_typed_filter_and_is_not_offered_with_a_state(page, api, visit):
    schedule(api, "cart-1", "cart-20", "cart-21")
    visit("timers", "prefix=cart-")
    page.says("td", "cart-1")
    page.click("paused")
    page.says(".empty", "No timer matches")
    assert page.run("return document.querySelector('.page-head').innerText").strip() == "Timers"
    page.click("any")

    page.type("prefix", Keys.END, "9")
    page.click("Cancel all matching")
    page.says(".toast", "Nothing matches")
    page.type("prefix", Keys.END, Keys.BACKSPACE, "2")
    page.click("Cancel all matching")
    page.shows("dialog h2", ["Cancel 2 timers?"])
    page.click("Cancel timers", "dialog")
    page.says(".toast", "Cancelled 2 timers.")
    assert api.timer_ids() == {"cart-1"}


def test_it_asks_again_if_more_match_than_were_confirmed(page, api, visit):
    make_dead(api, "a")
    visit("dead-letters")
    page.click("Delete all")
    page.shows("dialog h2", ["Delete 1 dead letter?"])
    make_dead(api, "b")
    page.click("Delete", "dialog")
    page.shows("dialog h2", ["Delete 2 dead letters?"])
    assert dead_ids(api) == ["a", "b"]
    page.click("Delete", "dialog")
    page.says(".toast", "Deleted 2 dead letters.")


def test_the_links_of_a_webhook_origin_keep_to_that_origin(page, api, visit, gateway):
    origin = f"http://{gateway.http_address}"  # which has no PUT
    webhook = {"url": f"{origin}/hook", "method": "PUT"}
    api("Schedule", id="hook", webhook=webhook, delay="0s", retry={"maxAttempts": 1})
    api("Schedule", id="later", webhook=webhook, delay="3600s")
    make_dead(api, "other")
    schedule(api, "cart")
    until(lambda: dead_ids(api) == ["hook", "other"])

    visit("callbacks")
    page.says("td", origin)
    page.browser.find_element("xpath", f"//tr[td[1]='{origin}']//a[span='1']").click()
    page.shows(FIRST_COLUMN, ["hook"])
    page.click("Delete all")
    page.says("dialog", f"1 dead letter in “{api.namespace}” for “{origin}”")
    page.click("Delete", "dialog")
    page.says(".toast", "Deleted 1 dead letter.")
    assert dead_ids(api) == ["other"]

    page.click("Callbacks", "nav")
    page.click(origin)
    page.shows(FIRST_COLUMN, ["later"])


def test_a_timer_link_with_no_id_does_not_pass_off_all_dead_letters_as_one_timers(page, api, visit):
    make_dead(api, "a")
    visit("timer")
    page.shows("h1", ["Timers"])


def test_a_question_ends_with_the_page_that_asked_it(page, api, visit):
    other = Api(api.daemon, f"{api.namespace}-other")
    schedule(api, "a")
    schedule(other, "a", "b")
    visit("timers")
    page.click_in_row("a", "Cancel")
    page.says("dialog", f"“a” in “{api.namespace}”")
    page.go(f"timers?namespace={other.namespace}&prefix=a")
    page.shows("dialog", [])
    page.click("Cancel all matching")
    page.says("dialog", other.namespace)
    page.browser.back()
    page.shows("dialog", [])
    assert (api.timer_ids(), other.timer_ids()) == ({"a"}, {"a", "b"})


def test_a_slow_reply_is_dropped_once_the_filter_or_the_page_has_changed(page, api, gateway):
    make_dead(api, "a", "b", payload=b"slow")
    gateway.spoil("History", "hold")
    page.open(gateway, f"history?namespace={api.namespace}")
    until(lambda: gateway.held == ["History"])
    page.type("id", "b", Keys.ENTER)
    page.shows("tbody a.id", ["b"])

    page.click("Dead letters", "nav")
    page.says("td", "Details")
    gateway.spoil("ListDeadLetters", "hold", "hold")  # the table's own poll may take one
    page.click_in_row("a", "Details")
    until(lambda: any("eventIds" in it["filter"] for it in gateway.sent("ListDeadLetters")))
    page.click("History", "nav")
    page.says("h1", "History")
    gateway.release()
    page.type("id", "a", Keys.ENTER)
    page.shows("tbody a.id", ["a"])
    assert page.texts("dialog") == []


def test_rows_of_the_last_search_do_not_stand_under_the_next(page, api, gateway):
    schedule(api, "a", "b")
    page.open(gateway, f"timers?namespace={api.namespace}")
    page.shows(FIRST_COLUMN, ["a", "b"])
    gateway.down = True
    page.type("prefix", "b", Keys.ENTER)
    assert page.texts(FIRST_COLUMN) == []
    gateway.release()
    page.shows(FIRST_COLUMN, ["b"])


TIMERS, LETTERS = "timers?prefix=a", "dead-letters?prefix=dead"
CHANGES = [
    ("callbacks?", "Pause", None, "Pause", "Paused “carts”.", refusal(504, "GATEWAY_TIMEOUT")),
    (f"{TIMERS}-1", "Cancel", "Cancel timer", "Cancel", "Cancelled “a-1”.", "cut"),
    (f"{LETTERS}-1", "Retry", None, "RetryDeadLetters", "Queued 1", refusal(503, "UNAVAILABLE")),
    (TIMERS, "Cancel all matching", "Cancel timers", "CancelMany", "Cancelled 1 timer.", "cut"),
    (LETTERS, "Delete all", "Delete", "DeleteDeadLetters", "Deleted 1", BAD_GATEWAY),
]


def test_a_change_whose_reply_is_lost_is_resent_with_its_request_id(page, api, gateway):
    schedule(api, "a-1", "a-2")
    make_dead(api, "dead-1", "dead-2")
    page.open(gateway, f"history?namespace={api.namespace}")
    for name, label, answer, rpc, report, fault in CHANGES:
        gateway.spoil(rpc, fault)
        page.go(f"{name}&namespace={api.namespace}")
        page.click(label)
        if answer:
            page.click(answer, "dialog")
        page.says(".toast", report)
        first, second = gateway.sent(rpc)
        assert first == second
        assert first["requestId"]


def test_an_unknown_outcome_is_not_called_a_failure(page, api, gateway):
    schedule(api, "a", "b", "c", every="3600s")
    page.open(gateway, f"timers?namespace={api.namespace}")

    # A refusal of the resend says nothing of the first request.
    gateway.spoil("Pause", BAD_GATEWAY, refusal(403, "PERMISSION_DENIED"))
    page.click_in_row("a", "Pause")
    page.says(".toast.warn", "Pause “a”: the outcome is unknown")

    # The computer sleeps until the daemon may have forgotten the request id.
    gateway.spoil("RunNow", *["cut"] * 100)
    page.click_in_row("b", "Run now")
    until(lambda: gateway.sent("RunNow"))
    page.run("const now = Date.now; Date.now = () => now() + 60_000")
    page.says(".toast.warn", "Run now “b”: the outcome is unknown")
    assert page.texts(".toast.bad") == []
    page.click("Dismiss", "body")
    page.click("Dismiss", "body")
    page.shows(".toast", [])


def test_a_button_reports_on_the_timer_as_it_is_now(page, api, visit):
    schedule(api, "a", every="3600s")
    visit("timers")
    page.says("td", "carts")
    schedule(api, "a", every="3600s", callback="mail", ifExists="IF_EXISTS_REPLACE")
    page.says("td", "mail")
    page.click("Run now")
    page.says(".toast", "“mail” has no subscriber")
