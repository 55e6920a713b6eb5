"""Which zone a series and its dates are in, for options and for the rows of a file alike."""

import re
from datetime import timedelta, timezone, tzinfo

from timerd.cli.parsing.zones import parse_zone


def own_zone(cron: str) -> tzinfo | None:
    """The zone that an expression starts with."""
    named = re.match(r"""[\s"'`]*(?:CRON_)?TZ=["']?([^\s"']*)""", cron, re.IGNORECASE)
    return parse_zone(named[1]) if named else None


def series_zone(
    cron: str | None, every: timedelta | None, given: tzinfo | None, of_start: tzinfo | None
) -> tzinfo | None:
    """The `timezone` to store. An interval that is not whole days counts real time, and has none.

    `of_start` is the zone that the start was written with. A mere offset has no clock changes.
    """
    if cron:
        return given
    if not every or every % timedelta(days=1):
        return None
    return given or (None if isinstance(of_start, timezone) else of_start)
