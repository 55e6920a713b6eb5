"""A series shows its rule in words, its next runs and its owner."""

from tests.api.console.timers import schedule

RULE = "FREQ=WEEKLY;BYDAY=TU"


def test_a_declared_series_with_a_rule_and_an_offset(page, api, visit):
    rrule = f"DTSTART;TZID=Europe/Berlin:20600323T090000\nRRULE:{RULE}"
    series = {"id": "a", "callback": "jobs", "rrule": rrule, "offset": "-900s"}
    api("Apply", owner="shop", timers=[{**series, "maxRuns": str(2**53 + 1)}])
    visit("timers")
    page.says("td", "Tuesday")
    page.says("td", "(Europe/Berlin), 15 minutes before eachowner shop")
    page.click("a")
    page.says("dd", f"{RULE} (Europe/Berlin)")
    runs = [text.partition(" · ")[0] for text in page.texts("dd .line")]
    assert runs[:2] == ["2060-03-23 08:45:00 UTC+1", "2060-03-30 08:45:00 UTC+2"]
    page.says("main dl", "Offset15 min beforeOwnershopRuns so far0 of 9,007,199,254,740,993")


def test_next_runs_are_only_those_that_are_still_to_come(page, api, visit):
    schedule(api, "a", delay="0s", every="10s", maxRuns=6)
    api("AdvanceClock", by="35s")
    visit("timer", "id=a")
    page.says("dd", "Every 10 seconds")
    page.shows("dd .line .relative", ["in 5 s", "in 15 s"])
