"""Opens each view of the console in Chromium. Needs chromium and chromedriver on PATH."""

import shutil
import time

from benchmarks.capacity.parts import Figures
from benchmarks.capacity.population import Population
from benchmarks.capacity.subjects import OnSqlite
from tests.api.console.page import Page, start_browser
from timerd.bench.figures import Figure
from timerd.bench.processes import BenchError
from timerd.bench.subject import CALLBACK


def views(timerd: OnSqlite, timers: Population) -> Figures:
    """Each from an empty tab, until all its tables are loaded."""
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        raise BenchError("console needs chromium and chromedriver on PATH")
    timer_id = next(timers.blocks()).ids[-1]
    routes = {
        "overview": "overview",
        "timers": "timers",
        "timers by id": f"timers?prefix={timer_id}",
        "timers by prefix": "timers?prefix=a",
        "timers by callback": f"timers?callback={CALLBACK}",
        "timers by label": "timers?labels=user=42",
        "timers by state": "timers?state=TIMER_STATE_PAUSED",
        "one timer": f"timer?id={timer_id}",
        "callbacks": "callbacks",
        "dead letters": "dead-letters",
        "history": "history",
        "namespaces": "namespaces",
    }
    with start_browser() as browser:
        page = Page(browser)
        page.open(timerd, "cluster")  # the browser's first page is slow whatever it shows
        page.loaded()
        for name, route in routes.items():
            began = time.perf_counter()
            page.open(timerd, route)
            page.loaded()
            took_ms = 1000 * (time.perf_counter() - began)
            yield Figure(f"console_{name.replace(' ', '_')}", f"Console: {name}", took_ms, "ms")
