"""Listing and purging by label, where there are more matches than one slice or page holds."""

import pytest

from tests.core.rig import Rig, ids
from timerd.api import paging
from timerd.common.budget import Budget
from timerd.core import history, scans, term_index
from timerd.model.filters import BY_DEADLINE, BY_ID, TimerFilter
from timerd.model.history import HistoryFilter
from timerd_client.v1 import timers_pb2 as pb

EVEN, ODD = (("half", "even"),), (("half", "odd"),)
HALF = TimerFilter(id_prefix="t", labels=EVEN)
IDS = [f"t{n:03}" for n in range(400)]


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(scans, "_SLICE", 16)
    monkeypatch.setattr(term_index, "_MOST_IN_A_DICT", 16)
    monkeypatch.setattr(history, "_ERASURE_ENTRIES", 64)


def fill(rig):
    for n, timer_id in enumerate(IDS):
        rig.schedule(timer_id, 1000 + n, labels=ODD if n % 2 else EVEN)
    return rig


def pages(rig, order, wanted=HALF):
    token = None
    while token != "":
        after = paging.read_token(token, order.key_type)
        scan = rig.engine.scan_timers(wanted, order, after, 6)
        page, token = rig.run(paging.page(scan, 5, lambda timer: pb.Timer(id=timer.id)))
        yield [timer.id for timer in page]


@pytest.mark.parametrize(
    ("order", "wanted", "matches"),
    [(BY_DEADLINE, HALF, IDS[::2]), (BY_ID, HALF, IDS[::2]), (BY_DEADLINE, TimerFilter(), IDS)],
)
def test_later_pages_do_not_look_at_all_matches_again(monkeypatch, order, wanted, matches):
    rig, looked_at, select = fill(Rig()), [], TimerFilter.select
    monkeypatch.setattr(TimerFilter, "select", lambda f, it: looked_at.extend(it) or select(f, it))
    size_bytes = rig.engine.size_bytes
    assert [each for page in pages(rig, order, wanted) for each in page] == matches
    assert len(looked_at) < 4 * len(matches)  # of 40 pages or more
    rig.at(61)
    assert rig.engine.size_bytes == size_bytes


def test_pages_follow_cancels_and_evictions_and_a_new_listing_has_new_timers():
    rig = fill(Rig())
    listing = pages(rig, BY_DEADLINE)
    found = next(listing) + next(listing)
    rig.cancel("t100")
    rig.schedule("t102", 1102, if_exists="REPLACE", labels=ODD)
    found += [each for _ in range(12) for each in next(listing)]
    rig.checkpoint()
    rig.load("t300")
    found += [each for page in listing for each in page]
    expected = [each for each in IDS[::2] if each not in ("t100", "t102")]
    assert found == expected
    rig.schedule("t999", 2000, labels=EVEN)
    assert [each for page in pages(rig, BY_DEADLINE) for each in page] == [*expected, "t999"]


@pytest.mark.parametrize("stored", [False, True])
def test_a_purge_takes_its_entries_out_of_those_that_ended_together(stored):
    rig = fill(Rig(budget=Budget(with_store=stored)))
    rig.subscribe(limit=1000)
    rig.commit()
    events = rig.at(1299)
    rig.ack(*events[:280])
    if stored:
        rig.checkpoint()
    assert rig.run(rig.engine.purge(HistoryFilter(labels=EVEN), False)) == (60, 0, 140)
    rig.ack(*events[280:290])
    rig.fail(*events[290:])
    if stored:
        rig.commit()
        rig.restart()
    assert sorted(entry.event.timer_id for entry in rig.history()) == ids(events)[1::2]
    assert sorted(timer.id for timer in rig.timers()) == IDS[291::2]
