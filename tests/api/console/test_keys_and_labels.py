"""Keys and labels are shown as text, can be searched for, and narrow the bulk buttons."""

import pytest
from selenium.webdriver.common.keys import Keys

from tests.api.console.timers import dead_ids, make_dead, schedule
from tests.cli.shell import Shell, holding

IDS = "tbody a.id"
MARKUP = '<img src=x onerror="document.title=1">'


def test_a_blocked_timer_is_counted_found_and_links_to_what_blocks_it(page, api, visit):
    api("RegisterCallback", name="carts", keyRate=2.5)
    schedule(api, "first", delay="0s", key="k")
    schedule(api, "second", delay="0s", key="k")
    with holding(Shell(api.daemon.address, api.namespace), "carts", room=1):
        visit("callbacks")
        page.says("td", "1 at once, 2.5/s")
        page.until(lambda: page.browser.find_element("css selector", "a[href*=BLOCKED]")).click()
        page.shows(IDS, ["second", "first"])
        assert page.texts("td .badge.warn") == page.texts("[name=state] :checked") == ["blocked"]
        page.click("second")
        page.says(".outlook", "blocked behind first, which has the key “k” and is in flight.")
        page.click("first")
        page.shows("h1", ["first"])


def test_keys_and_labels_stay_text_on_every_page(page, api, visit):
    fields = {"key": MARKUP, "labels": {"user": f"\u202e{MARKUP}"}}
    labels = f"user=\\u202e{MARKUP}"
    make_dead(api, "a", **fields)
    schedule(api, "a", **fields)
    for name in "timers", "history", "dead-letters":
        visit(name)
        page.shows("td:first-child small", [f"key {MARKUP} · {labels}"])
    page.click("Details")
    page.says("dialog dl", f"Key{MARKUP}Labels{labels}")
    visit("timer", "id=a")
    page.says("main dl", f"Key{MARKUP}Labels{labels}")
    assert page.texts("img[onerror]") == []


def fill(api, make):
    make(api, "a", key="k1", labels={"user": "42", "plan": "pro"})
    make(api, "b", key="k2", labels={"user": "42"})
    make(api, "c", key="k3", labels={"user": "420", "plan": "pro"})


@pytest.mark.parametrize(
    ("field", "text", "words"),
    [("labels", " user = 42, plan=pro", "labelled “plan=pro, user=42”"), ("key", "k1", "key “k1”")],
)
def test_a_search_narrows_each_list_and_its_bulk_button(page, api, visit, field, text, words):
    fill(api, make_dead)
    fill(api, schedule)
    visit("history")
    page.type(field, text, Keys.ENTER)
    page.shows(IDS, ["a"])
    for name, button, verb in (
        ("timers", "Cancel all matching", "Cancel timers"),
        ("dead-letters", "Delete all", "Delete"),
    ):
        visit(name)
        page.says("td", "k3")
        page.type(field, text)
        page.click(button)
        page.says("dialog", words)
        assert page.texts(IDS) == ["a"]
        page.click(verb, "dialog")
        page.says(".toast", " 1 ")
    assert (api.timer_ids(), dead_ids(api)) == ({"b", "c"}, ["b", "c"])


@pytest.mark.parametrize(
    ("text", "cause"), [("user", "name=value"), ("user=42,user=420", "two values")]
)
def test_labels_that_cannot_be_read_match_nothing(page, api, visit, text, cause):
    fill(api, make_dead)
    visit("dead-letters", f"labels={text}")
    page.says(".problem", cause)
    page.click("Delete all")
    page.says(".toast", "Nothing was changed")
    assert (page.texts(IDS), dead_ids(api)) == ([], ["a", "b", "c"])
