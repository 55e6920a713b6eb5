"""Reads the options that hold a time, such as --at and --until, by the daemon's clock."""

import time
from datetime import UTC, timedelta, tzinfo
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click
from google.protobuf.timestamp_pb2 import Timestamp

from timerd.cli.connection import Connection
from timerd.cli.options import choose
from timerd.cli.output import remark, show_local_zone, show_time
from timerd.cli.parsing.errors import NeedsNow
from timerd.cli.proto_json import timestamp_fields
from timerd.cli.series import own_zone, series_zone

if TYPE_CHECKING:
    from timerd.cli.parsing.times import TimeReader


class TimeOptions:
    """Reads the times in one command's options. `zone` is that of its --timezone."""

    def __init__(self, daemon: Connection, zone: tzinfo | None = None) -> None:
        self._daemon = daemon
        self._zone = zone

    @cached_property
    def reader(self) -> "TimeReader":
        from timerd.cli.parsing.times import TimeReader  # slow to import, and often not needed

        return TimeReader()

    def read(
        self, flag: str, text: str | None, *, day_zone: tzinfo | None = None, last: bool = False
    ) -> Timestamp | None:
        """As `TimeReader.read`. Says so when it has to fall back on the local zone."""
        if text is None:
            return None
        self.reader.assumed_zone = False
        try:
            instant = self.reader.read(text, self._zone, day_zone=day_zone, last=last)
        except NeedsNow:
            self.reader.now = self._daemon.now()
            return self.read(flag, text, day_zone=day_zone, last=last)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint=repr(flag)) from None
        if self.reader.assumed_zone:
            remark(f"Read {flag} in the local zone ({show_local_zone()}): {show_time(instant)}.")
        return Timestamp(**timestamp_fields(instant))

    def when(self, delay: timedelta | None, at: str | None) -> dict[str, Any]:
        """The fields of a request for `when_options`."""
        choose({"--in": delay, "--at": at}, required=False)
        return {"delay": delay, "deadline": self.read("--at", at)}


def read_series_options(
    daemon: Connection, flag: str, start: str | None, fields: dict[str, Any]
) -> tuple[Timestamp | None, dict[str, Any]]:
    """The start, and `fields` with the values of `recurrence_options` as a request takes them."""
    choose({f"--{name}": fields[name] for name in ("every", "gap", "cron")}, required=False)
    cron, every, given = fields["cron"], fields["every"], fields["timezone"]
    try:
        day_zone = (own_zone(cron) or given or UTC) if cron else given
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="'--cron'") from None
    times = TimeOptions(daemon, given)
    first = times.read(flag, start, day_zone=day_zone)
    of_start, is_local = times.reader.written_zone, times.reader.assumed_zone
    zone = series_zone(cron, every, given, of_start)
    until = times.read("--until", fields["until"], day_zone=day_zone or of_start, last=True)
    if every and not zone and (given or (is_local and time.daylight)):
        remark(
            "This --every counts real time, and so moves when the clocks change. "
            "--cron, or whole days with --timezone, keep the local time."
        )
    return first, fields | {"timezone": zone and str(zone), "until": until}
