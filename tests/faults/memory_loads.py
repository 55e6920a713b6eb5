"""Ways to fill a daemon's memory, to compare what it counts with what it really takes."""

from tests.harness import seconds

DAY_US = 86_400 * 10**6
ROWS = 1_000


def _columns(calls, ids, shared, payload=b"", delay_us=DAY_US):
    """`shared` has one item, or one for each id. Returns whether all were taken."""
    columns = {
        "ids": ids,
        "delays_us": [delay_us + 1000 * row for row in range(len(ids))],
        "payloads": [payload] * len(ids),
        "shared": shared,
        "shared_indexes": range(len(ids)) if len(shared) > 1 else [],
    }
    return not calls.Batch(operations=[{"schedule_columns": columns}]).results[0].columns.errors


def one_shot_timers(calls, ids):
    return _columns(calls, ids, [{"callback": "jobs"}], b"x" * 100)


def timers_with_headers(calls, ids):
    return _columns(calls, ids, [{"callback": "jobs", "headers": {"trace": key}} for key in ids])


def timers_with_own_options(calls, ids):
    return _columns(
        calls, ids, [{"callback": "jobs", "retry": {"max_attempts": _number(key)}} for key in ids]
    )


def timers_that_expire(calls, ids):
    return _columns(calls, ids, [{"callback": "jobs", "max_lateness": seconds(60)}])


def series(calls, ids):
    return _columns(
        calls, ids, [{"callback": "jobs", "every": seconds(_number(key))} for key in ids]
    )


def cron_series(calls, ids):
    crons = [f"{n % 60} {n // 60 % 60} {n // 3600 % 24} * * *" for n in map(_number, ids)]
    return _columns(calls, ids, [{"callback": "jobs", "cron": cron} for cron in crons])


def webhooks(calls, ids):
    """They are a day away, so the port is never called."""
    return _columns(calls, ids, [{"webhook": {"url": f"http://127.0.0.1:9/{key}"}} for key in ids])


def callbacks(calls, ids):
    return _columns(calls, ids, [{"callback": key} for key in ids])


def dead_letters(calls, ids):
    if not _columns(calls, ids, [{"callback": "jobs"}], b"x" * 100, -DAY_US):
        return False
    events = calls.subscribe(max_in_flight=len(ids))
    receipts = [event.receipt for event in events.take(len(ids))]
    calls.Ack(receipts=receipts, fail={"reason": "no such customer", "permanent": True})
    events.stream.cancel()
    return True


KINDS = [
    one_shot_timers,
    timers_with_headers,
    timers_with_own_options,
    timers_that_expire,
    series,
    cron_series,
    webhooks,
    callbacks,
    dead_letters,
]


def fill(calls, kind):
    """Returns about how many were taken."""
    count = 0
    while kind(calls, [f"customer-{n:09}" for n in range(count + 1, count + ROWS + 1)]):
        count += ROWS
    return count


def _number(timer_id):
    return int(timer_id.removeprefix("customer-"))
