"""Rows with a right checksum and wrong contents load and work, or are reported as damage."""

import copy
from datetime import datetime
from random import Random

import msgspec
import pytest

from tests.core.rig import Rig
from tests.faults.store_files import CURRENT, rows_in
from tests.faults.stores import make
from timerd.store import loader
from timerd.store.base import Damaged, MemoryStore
from timerd.store.committer import Journal

ROUNDS = 400
OPENED_US = int(datetime.fromisoformat(make.OPENED).timestamp()) * 10**6
NUMBERS = [0, 1, -1, 2, 1000, 2**31, 2**63 - 1, -(2**63), 2**64 - 1]


class Rows(MemoryStore):
    """A store that serves the given journal entries."""

    def __init__(self, rows):
        self.rows = rows

    async def read(self, namespace, after):
        return self.rows[after:]


def change_bytes(data, random):
    at = random.randrange(len(data))
    new = random.choice([b"", random.randbytes(1), random.randbytes(2)])
    return data[:at] + new + data[at + random.choice([0, 1, 1, 2, len(data)]) :]


def change_a_value(data, random):
    """Mostly keeps the types, so that the row still decodes."""
    records = msgspec.msgpack.decode(data)
    holder, key = random.choice(list(_places(records)))
    match value := holder[key]:
        case bool():
            holder[key] = not value
        case int() | float():
            holder[key] = random.choice([*NUMBERS, None])
        case str() | bytes():
            holder[key] = random.choice([value[:0], value * 2, value[1:]])
        case list():
            holder[key] = random.choice([[], value[:-1], value + value[-1:], None])
        case _:
            other, other_key = random.choice(list(_places(records)))
            holder[key] = random.choice([{}, copy.deepcopy(other[other_key])])
    return msgspec.msgpack.encode(records)


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], list | dict):
            yield from _places(holder[key])


async def load_and_use(rows):
    rig = Rig()
    rig.now.wall_us = OPENED_US
    await loader.load(Rows(rows), Journal("default", rig.engine, list, list))
    rig.engine.start()
    for timer in rig.timers():
        assert timer.shown_state(OPENED_US) and timer.deadline_us is not None
    rig.subscribe("jobs", "runs", "failing")
    rig.fail(*rig.at(rig.time + 30))
    rig.ack(*rig.at(rig.time + 3 * 86_400)[:50])
    rig.compact()
    rig.restart()


@pytest.mark.parametrize("change", [change_bytes, change_a_value])
async def test_a_changed_row_loads_or_is_reported_as_damage(change):
    sound, reported = rows_in(CURRENT), 0
    for seed in range(ROUNDS):
        random = Random(seed)
        victim = random.choice(sound)
        rows = [row for row in sound if row.namespace == victim.namespace]
        rows[rows.index(victim)] = victim._replace(data=change(victim.data, random))
        try:
            await load_and_use(rows)
        except Damaged:
            reported += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < reported < ROUNDS


@pytest.mark.parametrize("namespace", make.NAMESPACES)
async def test_whichever_row_a_salvage_loses_the_rest_loads_and_works(namespace):
    sound = [row for row in rows_in(CURRENT) if row.namespace == namespace]
    for lost in sound:
        kept = [row for row in sound if row is not lost]
        await load_and_use([row._replace(position=n) for n, row in enumerate(kept, 1)])


def test_progress_is_ignored_if_the_row_that_made_a_timer_a_series_is_lost():
    rig = Rig()
    rig.schedule("k", 60)
    rig.commit()
    rig.schedule("k", every_us=10**6, if_exists="REPLACE")
    rig.commit()
    rig.engine.set_paused("k", True)
    rig.commit()
    del rig.entries[1]
    rig.restart()
    rig.subscribe()
    assert [(event.timer_id, event.deadline) for event in rig.at(60)] == [("k", 60)]
