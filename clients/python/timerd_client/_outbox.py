"""The rows of the outbox, and the trigger that orders them. SQLAlchemy and Django share these."""

import re
import time
from datetime import datetime, timedelta
from typing import TypedDict

from timerd_client._batch import new_request_id
from timerd_client._connection import namespace_name
from timerd_client._rows import NewTimer, cancel_row, reschedule_row, schedule_request
from timerd_client.errors import InvalidArgument
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.values import Duration

TABLE = "timerd_outbox"

# How long a relay may take to come back, if it died between sending a row and deleting it.
_DEDUPE_FOR = timedelta(days=7)
# The daemon's limits, checked here so that the caller hears of a mistake, and not the relay.
_HORIZON_US = 36_525 * 86_400 * 10**6
_CALLBACK, _CALLBACK_BYTES = re.compile(r"[\w.:/@-]+"), 128

# Rows go out by (position, id). SQLite has one writer at a time, so there ids alone are in commit
# order. On PostgreSQL this trigger gives a transaction's rows one position as it commits.
# - It first queues itself again, behind the transaction's other deferred checks: one of those,
#   such as a foreign key, can wait for another transaction to commit.
# - It finds its row by ctid, as any other scan would make serializable transactions conflict.
ENSURE_TRIGGER = f"""
DO $do$ BEGIN
    IF EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = '{TABLE}'::regclass AND tgname = '{TABLE}_position'
    ) THEN
        RETURN;
    END IF;
    CREATE OR REPLACE FUNCTION {TABLE}_position() RETURNS trigger
    LANGUAGE plpgsql SET enable_seqscan = off AS $function$
    DECLARE
        taken text := current_setting('timerd.position', true);
    BEGIN
        IF TG_OP = 'INSERT' THEN
            UPDATE {TABLE} SET timer_id = timer_id
            WHERE ctid = NEW.ctid AND request_id = NEW.request_id;
            RETURN NULL;
        END IF;
        IF coalesce(taken, '') = '' THEN
            taken := nextval(pg_get_serial_sequence('{TABLE}', 'id'));
            PERFORM set_config('timerd.position', taken, true);
        END IF;
        UPDATE {TABLE} SET position = taken::bigint
        WHERE ctid = NEW.ctid AND request_id = NEW.request_id;
        RETURN NULL;
    END $function$;
    CREATE CONSTRAINT TRIGGER {TABLE}_position AFTER INSERT OR UPDATE OF timer_id ON {TABLE}
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION {TABLE}_position();
EXCEPTION WHEN insufficient_privilege THEN
    RAISE '{TABLE} lacks the trigger that keeps commit order: run a relay once as its owner';
END $do$
"""
DROP_TRIGGER = f"DROP FUNCTION IF EXISTS {TABLE}_position() CASCADE"


class NewRow(TypedDict):
    """The columns that a call writes."""

    position: int
    namespace: str  # "" is that of the relay
    timer_id: str
    kind: str  # the field of an Operation that `request` goes in
    request: bytes
    request_id: str


def schedule(timer: NewTimer, namespace: str | None) -> NewRow:
    request = schedule_request(timer)
    if request.request_id:
        raise InvalidArgument("the outbox sets request_id and dedupe_for itself")
    named = (
        _CALLBACK.fullmatch(request.callback) and len(request.callback.encode()) <= _CALLBACK_BYTES
    )
    if not (named or request.HasField("webhook")):
        raise InvalidArgument("callback must be 1 to 128 bytes of letters, digits and _-.:/@")
    request.id = request.id or new_request_id()
    is_series = request.cron or request.rrule or any(map(request.HasField, ("every", "gap")))
    # A new deadline would move the phase of a series each time that it is declared again.
    if not (is_series and request.if_exists == pb.IF_EXISTS_REPLACE):
        _count_from_now(request)
    return _row("schedule", request, namespace)


def reschedule(
    id: str, after: Duration | None, at: datetime | None, namespace: str | None
) -> NewRow:
    time_us = reschedule_row(id, after, at)[2]
    request = pb.RescheduleRequest(id=id)
    (request.delay if at is None else request.deadline).FromMicroseconds(time_us)
    _count_from_now(request)
    return _row("reschedule", request, namespace)


def cancel(id: str, namespace: str | None) -> NewRow:
    cancel_row(id)
    return _row("cancel", pb.CancelRequest(id=id), namespace)


def now_us() -> int:
    """What `after` counts from. The fixture `timerd_server` puts its own clock here."""
    return time.time_ns() // 1000


def _count_from_now(request: pb.ScheduleRequest | pb.RescheduleRequest) -> None:
    start_us = now_us()
    if request.HasField("delay"):
        if abs(delay_us := request.delay.ToMicroseconds()) > _HORIZON_US:
            raise InvalidArgument("after must be at most 100 years")
        request.deadline.FromMicroseconds(start_us + delay_us)
        request.ClearField("delay")
    elif request.deadline.ToMicroseconds() > start_us + _HORIZON_US:
        raise InvalidArgument("at is too far ahead; the limit is 100 years")


def _row(
    kind: str,
    request: pb.ScheduleRequest | pb.RescheduleRequest | pb.CancelRequest,
    namespace: str | None,
) -> NewRow:
    if not request.id:
        raise InvalidArgument("id is required: 1 to 255 bytes")
    if "\0" in request.id:
        raise InvalidArgument("id has a NUL character, which a text column cannot hold")
    request.dedupe_for.FromTimedelta(_DEDUPE_FOR)
    return NewRow(
        position=0,
        namespace="" if namespace is None else namespace_name(namespace),
        timer_id=request.id,
        kind=kind,
        request=request.SerializeToString(),
        request_id=new_request_id(),
    )
