"""The operations of a batch that come as columns. Each yields between slices of its rows."""

from __future__ import annotations  # or each call would evaluate those of its inner functions

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from timerd.api.call import Call
from timerd.api.replies import write_error
from timerd.api.wire.options import read_schedule_options, with_headers, with_own
from timerd.common.columns import is_uniform, spread
from timerd.common.errors import ApiError, InvalidArgument
from timerd.common.quantum import Quantum
from timerd.common.slicing import Sliced, in_slices, map_in_slices
from timerd.core.engine import Engine
from timerd.model.options import ScheduleOptions
from timerd.model.results import Results
from timerd_client.v1 import timers_pb2 as pb

SLICE_ROWS = 1_000
_NAMED_COLUMNS = 64

Work = Sliced[pb.ColumnsResult]


def slice_rows(engine: Engine) -> int:
    return min(SLICE_ROWS, engine.lookup_rows) if engine.on_disk else SLICE_ROWS


def schedule(call: Call, columns: pb.Columns, room: int) -> Work:
    engine, now_us = call.engine, call.now_us
    given = columns.ids[:]
    prefix, ids = engine.assign_ids(given)
    payloads = _column(columns, "payloads", len(ids))
    deadlines_us = _deadlines_us(columns, len(ids), now_us)
    indexes, shared = _column(columns, "shared_indexes", len(ids)), columns.shared
    if max(indexes, default=0) >= len(shared) or (len(shared) > 1 and not indexes):
        raise InvalidArgument("shared needs one item, or shared_indexes must name one for each row")
    if len(shared) > max(len(ids), 1):
        raise InvalidArgument("shared has more items than there are rows")
    kinds = yield from map_in_slices(partial(_read_shared, call), shared, SLICE_ROWS // 10)
    options = spread(kinds, indexes, len(ids))
    if columns.headers:
        yield from _add_headers(columns, options)
    if columns.keys or columns.labels:
        yield from _add_own(columns, options)

    def command(*rows: Any) -> Results:
        return engine.schedule(
            *rows, by_delay=bool(columns.delays_us), assigned=prefix, quantum=Quantum()
        )

    result = yield from _in_slices(
        call, room, now_us, command, given, options, ids, deadlines_us, payloads
    )
    result.id_prefix = prefix
    return result


def cancel(call: Call, columns: pb.Columns, room: int) -> Work:
    ids = columns.ids[:]
    return _in_slices(call, room, call.now_us, call.engine.cancel, ids, ids)


def reschedule(call: Call, columns: pb.Columns, room: int) -> Work:
    ids = columns.ids[:]
    deadlines_us = _deadlines_us(columns, len(ids), call.now_us)
    if ids and not deadlines_us:
        raise InvalidArgument("delays_us or deadlines_us is required")

    def command(*rows: Any) -> Results:
        return call.engine.reschedule(*rows, by_delay=bool(columns.delays_us), quantum=Quantum())

    return _in_slices(call, room, call.now_us, command, ids, ids, deadlines_us)


def _read_shared(call: Call, request: pb.ScheduleRequest) -> ScheduleOptions | ApiError:
    try:
        return read_schedule_options(request, call.server.policy, call.namespace.name)
    except ApiError as error:
        return error.with_traceback(None)


def _add_headers(columns: pb.Columns, options: list[ScheduleOptions | ApiError]) -> Sliced[None]:
    """Gives each row its own headers, at once for all with the same options and names."""
    named = _named(columns, "headers", len(options))
    for start in range(0, len(options), SLICE_ROWS):
        part = slice(start, start + SLICE_ROWS)
        given = [map(bool, values[part]) for values in named.values()]
        alike = defaultdict(list)
        for row, kind in enumerate(zip(map(id, options[part]), *given, strict=True), start):
            alike[kind].append(row)
        for rows in alike.values():
            _add_to_alike(options, rows, {k: it for k, it in named.items() if it[rows[0]]})
        if part.stop < len(options):
            yield None


def _add_to_alike(
    options: list[ScheduleOptions | ApiError], rows: list[int], named: dict[str, list[str]]
) -> None:
    shared = options[rows[0]]
    if not named or isinstance(shared, ApiError):
        return
    own = {name: [values[row] for row in rows] for name, values in named.items()}
    try:
        if all(map(is_uniform, own.values())):  # then they can share one object
            made = with_headers(shared, {name: it[:1] for name, it in own.items()}) * len(rows)
        else:
            made = with_headers(shared, own)
    except ApiError as error:
        if len(rows) == 1:
            options[rows[0]] = error.with_traceback(None)
        else:
            for row in rows:  # to fail only the rows that are at fault
                _add_to_alike(options, [row], named)
    else:
        for row, each in zip(rows, made, strict=True):
            options[row] = each


def _add_own(columns: pb.Columns, options: list[ScheduleOptions | ApiError]) -> Sliced[None]:
    """Gives each row its own key and labels."""
    keys = _column(columns, "keys", len(options)) or [""] * len(options)
    named = _named(columns, "labels", len(options))
    for row, (shared, key) in enumerate(zip(options, keys, strict=True)):
        labels = {name: it[row] for name, it in named.items() if it[row]} if named else None
        if (key or labels) and isinstance(shared, ScheduleOptions):
            try:
                options[row] = with_own(shared, key, labels)
            except ApiError as error:
                options[row] = error.with_traceback(None)
        if row % SLICE_ROWS == 0 and row:
            yield None


def _in_slices(
    call: Call,
    room: int,
    now_us: int,
    command: Callable[..., Results],
    ids: Sequence[str],
    *columns: Sequence[Any],
) -> Work:
    message = pb.ColumnsResult()
    message.now_us = now_us

    def apply(start: int, stop: int) -> Sliced[int]:
        try:
            yield from call.load(ids[start:stop])
        except ApiError as failure:
            errors = dict.fromkeys(range(stop - start), failure.with_traceback(None))
            results = Results.all(0, stop - start, errors)
        else:
            results = command(*[column[start:stop] for column in columns])
        message.outcomes += results.outcomes
        for row, deadline_us in results.deadlines_us.items():
            message.deadlines_us[start + row] = deadline_us
        for row, error in results.errors.items():
            write_error(message.errors[start + row], error, room)
            call.server.refusals[error.code] += 1
        return len(results.outcomes)

    yield from in_slices(len(ids), slice_rows(call.engine), apply)
    return message


def _column(columns: pb.Columns | pb.NamedColumn, name: str, rows: int) -> list[Any]:
    values: list[Any] = getattr(columns, name)[:]
    if values and len(values) != rows:
        raise InvalidArgument(f"{name} has {len(values):,} items for {rows:,} ids")
    return values


def _named(columns: pb.Columns, field: str, rows: int) -> dict[str, list[str]]:
    named = getattr(columns, field)
    if len(named) > _NAMED_COLUMNS:
        raise InvalidArgument(f"{field} has more than the limit of {_NAMED_COLUMNS} columns")
    return {it.name: _column(it, "values", rows) for it in named if it.values}


def _deadlines_us(columns: pb.Columns, rows: int, now_us: int) -> list[int]:
    delays_us = _column(columns, "delays_us", rows)
    if not delays_us:
        return _column(columns, "deadlines_us", rows)
    if columns.deadlines_us:
        raise InvalidArgument("give delays_us or deadlines_us, not both")
    return [now_us + delay_us for delay_us in delays_us]
