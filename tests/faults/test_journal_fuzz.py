"""Rows with a right checksum and wrong contents load and work, or are reported as damage."""

import copy
import typing
from contextlib import closing
from datetime import datetime
from random import Random

import msgspec
import pytest

from tests.core.rig import Rig
from tests.faults.store_files import rows_in
from tests.faults.stores import make
from tests.harness import Daemon
from tests.helpers.instrumented import NO_CHECKPOINTS, instrumented
from timerd.model.records import Record, decode_entry
from timerd.store.base import Damaged
from timerd.store.sqlite.files import JOURNAL_FILE
from timerd.store.tables.fold import fold

ROUNDS = 150
OPENED_US = int(datetime.fromisoformat(make.OPENED).timestamp()) * 10**6
NUMBERS = [0, 1, -1, 2, 1000, 2**31, 2**63 - 1, -(2**63), 2**64 - 1]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder, command = tmp_path_factory.mktemp("sound"), instrumented(NO_CHECKPOINTS)
    with closing(Daemon(folder, *make.flags(make.MADE), command=command)) as daemon:
        make.fill(daemon.start())
        daemon.stop()
    rows = rows_in(daemon.data / JOURNAL_FILE)
    kinds = {type(record) for row in rows for record in decode_entry(row.data)}
    assert kinds == set(typing.get_args(Record))
    return rows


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


def load_and_use(rows, *, from_tables):
    rig = Rig()
    rig.now.wall_us = OPENED_US
    if from_tables:
        rig.tables.write(list(filter(None, fold(rows, OPENED_US))))
    else:
        rig.entries = [row.data for row in rows]
    rig.restart()
    for timer in rig.timers():
        assert timer.shown_state(OPENED_US) and timer.deadline_us is not None
    rig.subscribe("jobs", "runs", "failing")
    rig.fail(*rig.at(rig.time + 30))
    rig.ack(*rig.at(rig.time + 3 * 86_400)[:50])
    rig.checkpoint()
    rig.restart()


@pytest.mark.parametrize("change", [change_bytes, change_a_value])
def test_a_changed_row_loads_or_is_reported_as_damage(sound, change):
    reported = 0
    for seed in range(ROUNDS):
        random = Random(seed)
        victim = random.choice(sound)
        rows = [row for row in sound if row.namespace == victim.namespace]
        rows[rows.index(victim)] = victim._replace(data=change(victim.data, random))
        try:
            load_and_use(rows, from_tables=seed % 2)
        except (Damaged, msgspec.DecodeError):
            reported += 1
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert 0 < reported < ROUNDS


@pytest.mark.parametrize("namespace", make.NAMESPACES)
def test_whichever_row_a_salvage_loses_the_rest_loads_and_works(sound, namespace):
    rows = [row for row in sound if row.namespace == namespace]
    for lost in rows:
        load_and_use([row for row in rows if row is not lost], from_tables=True)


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
