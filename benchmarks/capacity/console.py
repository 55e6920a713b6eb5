"""Opens each view of the console in Chromium. Needs chromium and chromedriver on PATH."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice

from benchmarks.capacity.parts import Figures
from benchmarks.capacity.population import Population
from benchmarks.capacity.subjects import OnSqlite
from tests.api.console.page import Page, start_browser
from timerd.bench.figures import Figure
from timerd.bench.processes import PATIENCE_S, BenchError
from timerd.bench.subject import CALLBACK

_DEAD = [f"dead-{number}" for number in range(100)]


def views(timerd: OnSqlite, timers: Population) -> Figures:
    """Each from an empty tab, until its tables are loaded and show what they should."""
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        raise BenchError("console needs chromium and chromedriver on PATH")
    timer_id, none = next(timers.blocks()).ids[-1], "No timer matches."
    routes = {
        "overview": ("overview", CALLBACK),
        "timers": ("timers", CALLBACK),
        "timers by id": (f"timers?prefix={timer_id}", "waiting"),
        "timers by prefix": ("timers?prefix=a", "waiting"),
        "timers by callback": (f"timers?callback={CALLBACK}", "waiting"),
        "timers by label": ("timers?labels=user=42", none),
        "timers by key": ("timers?key=k", none),
        "waiting timers": ("timers?state=TIMER_STATE_WAITING", "waiting"),
        "paused timers": ("timers?state=TIMER_STATE_PAUSED", none),
        "one timer": (f"timer?id={timer_id}", "waiting"),
        "a finished timer": (f"timer?id={_DEAD[0]}", "no stock"),
        "callbacks": ("callbacks", f"{timers.count:,}"),
        "dead letters": ("dead-letters", "no stock"),
        "history": ("history", "no stock"),
        "history by label": ("history?labels=user=42", "no stock"),
        "namespaces": ("namespaces", "default"),
    }
    with _dead_letters(timerd), start_browser() as browser:
        page = Page(browser)

        def show(route: str, words: str) -> None:
            page.open(timerd, route)
            page.loaded()
            page.says("td, dd, .empty", words)

        def turn() -> None:
            page.click("Next")
            page.says(".pager", "Page 2")

        show("cluster", "stands alone")  # the browser's first page is slow whatever it shows
        for name, view in routes.items():
            yield _timed(name, partial(show, *view))
        show(*routes["timers"])
        yield _timed("the next page", turn)


@contextmanager
def _dead_letters(timerd: OnSqlite) -> Iterator[None]:
    """The load has neither dead letters nor history, and their pages should have rows to show."""
    for timer_id in _DEAD:
        timerd.client.schedule("dead", id=timer_id, after=0, labels={"user": "42"})
    with timerd.client.subscribe("dead", idle_timeout=PATIENCE_S) as events:
        for event in islice(events, len(_DEAD)):
            event.fail("no stock", permanent=True)
    try:
        yield
    finally:
        timerd.client.delete_dead_letters(callback="dead")


def _timed(name: str, step: Callable[[], None]) -> Figure:
    began = time.perf_counter()
    step()
    took_ms = 1000 * (time.perf_counter() - began)
    return Figure(f"console_{name.replace(' ', '_')}", f"Console: {name}", took_ms, "ms")
