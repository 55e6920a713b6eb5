"""The queries and admin calls that both clients share."""

import builtins
import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from itertools import chain
from typing import Any, TypedDict, Unpack

from google.protobuf.message import Message

from timerd_client import values
from timerd_client._base_client import BaseClient
from timerd_client._connection import namespace_name
from timerd_client._rows import NewTimer, schedule_request
from timerd_client._units import start_zone
from timerd_client._wire import FULL_MESSAGE_BYTES, FULL_MESSAGE_ROWS, build, read
from timerd_client.errors import Imported, InvalidArgument, TimerdError, from_status
from timerd_client.v1 import timers_pb2 as pb
from timerd_client.v1.timers_pb2_grpc import TimerServiceStub
from timerd_client.values import Duration, to_datetime

_PAGE_SIZE = 1000


class DeadLetterFilter(TypedDict, total=False):
    """Selects dead letters. Each key that is given must match."""

    event_ids: Sequence[str] | None
    timer_id: str | None
    callback: str | None
    id_prefix: str | None
    labels: Mapping[str, str] | None
    key: str | None
    all: bool  # needed to retry or delete with no other filter


class HistoryFilter(TypedDict, total=False):
    """Selects history entries. Each key that is given must match."""

    callback: str | None
    id_prefix: str | None
    labels: Mapping[str, str] | None
    key: str | None
    outcome: values.Outcome | str | None
    time_from: datetime | None
    time_before: datetime | None


class BlockingCalls(BaseClient):
    """The calls that are not batched. `Client` inherits them, and `AsyncClient` wraps them."""

    def call(self, rpc: str, request: Message) -> Any:
        """Makes any unary call with the messages of `timerd_client.v1`, resending safely."""
        self._pipeline.flush_acks()
        return self._connection.call(rpc, request, self._namespace)

    def _call(self, rpc: str, /, **fields: object) -> Any:
        return self.call(rpc, build(getattr(pb, f"{rpc}Request"), **fields))

    def _pages(self, rpc: str, /, **fields: object) -> Iterator[Any]:
        token = None
        while token != "":
            page = self._call(rpc, page_token=token, **fields)
            yield page
            token = page.next_page_token

    def get(self, id: str) -> values.Timer:
        """Fetches one timer. If it is gone, NotFound says what became of it and when."""
        return read(values.Timer, self._call("Get", id=id).timer)

    def list(
        self,
        *,
        callback: str | None = None,
        id_prefix: str | None = None,
        labels: Mapping[str, str] | None = None,
        key: str | None = None,
        state: values.TimerState | str | None = None,
        deadline_from: datetime | None = None,
        deadline_before: datetime | None = None,
        soonest_first: bool = False,
        omit_payloads: bool = False,
        page_size: int = _PAGE_SIZE,
    ) -> Iterator[values.Timer]:
        """The timers that match every filter given, by deadline. Pages are fetched as needed.

        With `id_prefix` they come by id, unless `soonest_first`, which reads all with that prefix
        for each page.
        """
        for page in self._pages(
            "List",
            callback=callback,
            id_prefix=id_prefix,
            labels=labels,
            key=key,
            state=state,
            deadline_from=deadline_from,
            deadline_before=deadline_before,
            soonest_first=soonest_first,
            omit_payloads=omit_payloads,
            page_size=page_size,
        ):
            yield from (read(values.Timer, timer) for timer in page.timers)

    def stats(self) -> values.Stats:
        """Counts the namespace's timers and outcomes."""
        return read(values.Stats, self._call("Stats"))

    def history(
        self, id: str | None = None, *, limit: int | None = None, **filter: Unpack[HistoryFilter]
    ) -> values.History:
        """The latest outcomes of events, newest first: `limit` of them, 100 by default, to 1,000.

        Filters: `id`, `callback`, `id_prefix`, `labels`, `key`, `outcome`, `time_from` and
        `time_before`. Each that is given must match. `list_history` gives all that do.
        """
        return read(values.History, self._call("History", id=id, limit=limit, **filter))

    def list_history(
        self, id: str | None = None, *, page_size: int = _PAGE_SIZE, **filter: Unpack[HistoryFilter]
    ) -> Iterator[values.HistoryEntry]:
        """Every outcome that matches the filters of `history`, newest first, a page at a time."""
        for page in self._pages("History", id=id, limit=page_size or None, **filter):
            yield from (read(values.HistoryEntry, entry) for entry in page.entries)

    def preview(
        self,
        *,
        every: Duration | None = None,
        gap: Duration | None = None,
        cron: str | None = None,
        rrule: str | None = None,
        offset: Duration | None = None,
        timezone: str | tzinfo | None = None,
        until: datetime | None = None,
        start: datetime | None = None,
        at: datetime | None = None,
        count: int | None = None,
    ) -> values.Preview:
        """The deadlines that a series would have after `start`. Stores nothing.

        An `rrule` without a DTSTART starts at `at`, as in `schedule`, or else at `start`.
        """
        if at is not None:
            if start is not None or not rrule:
                raise InvalidArgument("at is the start of an rrule, and takes the place of start")
            start = at
        if start is not None and not timezone:
            timezone = start_zone(rrule, start)
        rule = {"every": every, "gap": gap, "cron": cron, "rrule": rrule, "timezone": timezone}
        response = self._call(
            "Preview", offset=offset, until=until, start=start, count=count, **rule
        )
        deadlines = [to_datetime(deadline.ToMicroseconds()) for deadline in response.deadlines]
        return values.Preview(deadlines, response.description, response.timezone)

    def pause(self, id: str | None = None, *, callback: str | None = None) -> None:
        """Holds back a timer, or all the timers of a callback."""
        self._call("Pause", id=id, callback=callback)

    def resume(self, id: str | None = None, *, callback: str | None = None) -> None:
        """Undoes `pause`. What fell due meanwhile fires, as after downtime."""
        self._call("Resume", id=id, callback=callback)

    def run_now(self, id: str) -> None:
        """Makes a one-shot timer due now, or gives a series one extra run."""
        self._call("RunNow", id=id)

    def cancel_many(
        self,
        *,
        callback: str | None = None,
        id_prefix: str | None = None,
        labels: Mapping[str, str] | None = None,
        key: str | None = None,
        dry_run: bool = False,
    ) -> values.Cancelled:
        """Cancels the timers that match every filter. One is needed. `dry_run` only counts."""
        filter = {"callback": callback, "labels": labels, "key": key}
        _refuse_empty(**filter)
        response = self._call("CancelMany", id_prefix=id_prefix, dry_run=dry_run, **filter)
        return read(values.Cancelled, response)

    def apply(
        self,
        owner: str,
        timers: Iterable[NewTimer],
        *,
        version: int = 0,
        allow_empty: bool = False,
        dry_run: bool = False,
    ) -> values.Applied:
        """Makes the owner's series exactly these, in one step. Each needs an id.

        One that is unchanged keeps its place and its pause. If one is refused, nothing changes.

        version: one lower than the owner's last raises FailedPrecondition, so that an old copy of
            a program cannot undo a new one.
        allow_empty: needed for an empty list, which removes all that the owner has.
        dry_run: gives the same answer, and changes nothing.
        """
        request = build(
            pb.ApplyRequest, owner=owner, version=version, allow_empty=allow_empty, dry_run=dry_run
        )
        for place, timer in enumerate(timers):
            try:
                # With a trace, each start of the program would change every series.
                request.timers.append(schedule_request(timer, traced=False))
                if request.timers[-1].request_id:
                    raise InvalidArgument("request_id is not for apply, which is safe to repeat")
            except InvalidArgument as error:
                id = f" (id {timer.id!r:.300})" if isinstance(timer, NewTimer) and timer.id else ""
                raise InvalidArgument(f"timers[{place}]{id}: {error}") from None
        return read(values.Applied, self.call("Apply", request))

    def purge(
        self,
        *,
        labels: Mapping[str, str] | None = None,
        id: str | None = None,
        dry_run: bool = False,
    ) -> values.Purged:
        """Erases the timers, dead letters and history that match, and counts each.

        Needs `labels` or a timer's `id`, and the admin role. `dry_run` only counts.
        """
        _refuse_empty(labels=labels, id=id)
        return read(values.Purged, self._call("Purge", labels=labels, id=id, dry_run=dry_run))

    def register_callback(
        self,
        name: str,
        webhook: values.Webhook | str | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        secret: str | None = None,
        timeout: Duration | None = None,
        retry: values.RetryPolicy | None = None,
        concurrency: int | None = None,
        rate: float | None = None,
        key_concurrency: int | None = None,
        key_rate: float | None = None,
    ) -> values.Callback:
        """Sets how a callback is delivered, also for the timers that are already waiting.

        Without `webhook`, events go to subscribers. `headers`, `secret` and `timeout` are for its
        requests. `concurrency` limits the events in flight, and `rate` the attempts a second.
        `key_concurrency`, by default 1, and `key_rate` do the same for each key.

        It replaces an earlier registration. If that has a webhook and this has none, it raises
        FailedPrecondition: give the webhook again, or call `remove_callback` first.
        """
        response = self._call(
            "RegisterCallback",
            name=name,
            webhook=values.Webhook(webhook) if isinstance(webhook, str) else webhook,
            headers=headers,
            secret=secret,
            timeout=timeout,
            retry=retry,
            concurrency=concurrency,
            rate=rate,
            key_concurrency=key_concurrency,
            key_rate=key_rate,
        )
        return read(values.Callback, response.callback)

    def list_callbacks(self) -> Iterator[values.Callback]:
        """Each callback that is registered, or has timers or subscribers."""
        for page in self._pages("ListCallbacks", page_size=_PAGE_SIZE):
            yield from (read(values.Callback, callback) for callback in page.callbacks)

    def remove_callback(self, name: str) -> None:
        """Removes a registration. Its timers stay, and wait for subscribers."""
        self._call("RemoveCallback", name=name)

    def list_dead_letters(
        self,
        *,
        omit_payloads: bool = False,
        page_size: int = _PAGE_SIZE,
        **filter: Unpack[DeadLetterFilter],
    ) -> Iterator[values.DeadLetter]:
        """The events that ran out of attempts, newest first.

        Filters: `event_ids`, `timer_id`, `callback`, `id_prefix`, `labels` and `key`. Each that is
        given must match.
        """
        options = {"omit_payloads": omit_payloads, "page_size": page_size}
        if _can_match(filter):
            for page in self._pages("ListDeadLetters", filter=filter, **options):
                yield from (read(values.DeadLetter, letter) for letter in page.dead_letters)

    def retry_dead_letters(
        self, *, dry_run: bool = False, **filter: Unpack[DeadLetterFilter]
    ) -> int:
        """Sends dead letters again, with fresh attempts. Returns how many.

        Needs a filter of `list_dead_letters`, or `all=True`. `dry_run` only counts.
        """
        if not _can_change(filter):
            return 0
        return int(self._call("RetryDeadLetters", filter=filter, dry_run=dry_run).retried)

    def delete_dead_letters(
        self, *, dry_run: bool = False, **filter: Unpack[DeadLetterFilter]
    ) -> int:
        """Deletes dead letters, selected as for `retry_dead_letters`. Returns how many."""
        if not _can_change(filter):
            return 0
        return int(self._call("DeleteDeadLetters", filter=filter, dry_run=dry_run).deleted)

    def secret(self, callback: str | None = None) -> values.Secret:
        """The secret that signs the webhooks of a callback, or of the namespace."""
        return read(values.Secret, self._call("GetSecret", callback=callback).secret)

    def rotate_secret(
        self,
        callback: str | None = None,
        *,
        secret: str | None = None,
        overlap: Duration | None = None,
    ) -> values.Secret:
        """Changes the signing secret. The old one signs too for `overlap`, by default 24 h."""
        response = self._call("RotateSecret", callback=callback, secret=secret, overlap=overlap)
        return read(values.Secret, response.secret)

    def export(self, *, on_estimate: Callable[[int], object] | None = None) -> Iterator[pb.Item]:
        """All that the namespace stores, secrets included.

        `on_estimate` is told first about how many items there will be.
        """
        connection = self._connection

        def start(channel: Any) -> Any:
            stub = TimerServiceStub(channel)
            return stub.Export(pb.ExportRequest(), metadata=connection.metadata(self._namespace))

        def begin(address: str, timeout: float) -> tuple[pb.ExportResponse, Any]:
            # The stream has no deadline, so first see that the daemon answers.
            connection.call_once(
                address, "ListNamespaces", pb.ListNamespacesRequest(), timeout, self._namespace
            )
            responses = connection.stream(address, start).responses
            return next(responses), responses

        self._pipeline.flush_acks()
        first, rest = connection.retrying(begin)
        with contextlib.closing(rest):
            if on_estimate is not None:
                on_estimate(first.estimated_items)
            for response in chain([first], rest):
                yield from response.items

    def import_items(self, items: Iterable[pb.Item], *, validate_only: bool = False) -> Imported:
        """Stores exported items, any number of them. What exists already stays as it is."""
        imported = kept = first = 0
        errors: dict[int, TimerdError] = {}
        for some in _import_batches(items):
            try:
                response = self._call("Import", items=some, validate_only=validate_only)
            except InvalidArgument as error:
                if len(some) > 1:
                    raise
                errors[first] = error
            else:
                imported += response.imported
                kept += response.kept
                for place, status in sorted(response.errors.items()):
                    errors[first + place] = from_status(status.code, status.message)
            first += len(some)
        return Imported(imported, kept, errors)

    def namespaces(self) -> builtins.list[str]:
        """The namespaces that the token may use."""
        return builtins.list(self._call("ListNamespaces").namespaces)

    def delete_namespace(self, name: str) -> values.Purged:
        """Erases all that a namespace holds, and frees its place. Needs the admin role."""
        name = namespace_name(name)
        return read(values.Purged, self.in_namespace(name)._call("DeleteNamespace", name=name))

    def cluster(self) -> values.Cluster:
        """The nodes, and who owns each namespace. Empty on a standalone daemon."""
        return read(values.Cluster, self._call("GetCluster"))

    def advance_clock(self, by: Duration) -> datetime:
        """Moves the clock of a daemon started with --manual-clock, and returns its new time."""
        return to_datetime(self._call("AdvanceClock", by=by).now.ToMicroseconds())


def _can_match(filter: DeadLetterFilter) -> bool:
    """Checks a filter. False for an empty list of ids, which the daemon would read as no filter."""
    if unknown := filter.keys() - DeadLetterFilter.__optional_keys__:
        known = ", ".join(DeadLetterFilter.__annotations__)
        raise InvalidArgument(f"{min(unknown)} is not a filter of dead letters; these are: {known}")
    _refuse_empty(timer_id=filter.get("timer_id"), callback=filter.get("callback"))
    event_ids = filter.get("event_ids")
    return event_ids is None or len(event_ids) > 0


def _can_change(filter: DeadLetterFilter) -> bool:
    """`_can_match`, for a call that changes what it matches."""
    _refuse_empty(labels=filter.get("labels"), key=filter.get("key"))
    return _can_match(filter)


def _refuse_empty(**filters: object) -> None:
    for name, value in filters.items():
        if isinstance(value, str | Mapping) and not value:
            raise InvalidArgument(f"{name} is empty, which would match any; None is no filter")


def _import_batches(items: Iterable[pb.Item]) -> Iterator[list[pb.Item]]:
    some: list[pb.Item] = []
    total = 0
    for item in items:
        size = item.ByteSize()
        if some and (len(some) == FULL_MESSAGE_ROWS or total + size > FULL_MESSAGE_BYTES):
            yield some
            some, total = [], 0
        some.append(item)
        total += size
    if some:
        yield some
