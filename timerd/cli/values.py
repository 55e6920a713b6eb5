"""Durations and sizes as people type them. Each parser raises a ValueError that names the cause."""

import math
import re
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Any

import click

from timerd.cli.text import quoted
from timerd.core.units import DAY, HOUR, KIB, MILLISECOND, MINUTE, SECOND

_UNITS_US = {
    name: size
    for names, size in {
        "us µs μs microsecond microseconds": 1,
        "ms msec msecs millisecond milliseconds": MILLISECOND,
        "s sec secs second seconds": SECOND,
        "m min mins minute minutes": MINUTE,
        "h hr hrs hour hours": HOUR,
        "d day days": DAY,
        "w wk wks week weeks": 7 * DAY,
    }.items()
    for name in names.split()
}
_CALENDAR_UNITS = {"mo", "mon", "month", "months", "y", "yr", "yrs", "year", "years"}
_LONGEST_US = 1000 * 365 * DAY

_NUMBER = r"(?:[0-9]{1,30}(?:[.,][0-9]{1,30})?|\.[0-9]{1,30})"
_PART = re.compile(rf"({_NUMBER})\s*([^\W\d_]+)(?:\s*,\s|\s+and\s)?\s*")
_CLOCK = re.compile(rf"([0-9]{{1,9}}):([0-5][0-9])(?::({_NUMBER}))?")
_ISO_8601 = re.compile(r"p([0-9.,wd]*)(?:t([0-9.,hms]+))?")
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgt])(i?))?(b?)")


def parse_duration(text: str) -> timedelta:
    """Reads "90s", "1h30m", "1.5 hours", "PT5M", "01:30:00", or a bare number of seconds."""
    text = text.strip()
    body = text.removeprefix("-") if text.startswith("-") else text.removeprefix("+")
    length_us = _duration_us(body.strip(), text)
    if length_us > _LONGEST_US:
        raise ValueError(f"{quoted(text)} is longer than 1,000 years")
    return timedelta(microseconds=math.ceil(-length_us if text.startswith("-") else length_us))


def _duration_us(body: str, text: str) -> Decimal:
    if re.fullmatch(rf"{_NUMBER}(?:[eE][+-]?[0-9]{{1,2}})?", body):
        return _number(body) * SECOND
    if re.fullmatch(rf"{_NUMBER}\s*M", body):
        raise ValueError(f"{quoted(text)} could be minutes or months: write m or d (days)")
    body = body.lower()
    if clock := _CLOCK.fullmatch(body):
        first, second, third = clock.groups()
        if third is None:
            raise ValueError(f"{quoted(text)} could be {first}h{second}m or {first}m{second}s")
        body = f"{first}h{second}m{third}s"
    elif iso := _ISO_8601.fullmatch(body):
        body = iso[1] + (iso[2] or "")

    total_us, position = Decimal(0), 0
    while part := _PART.match(body, position):
        if part[2] in _CALENDAR_UNITS:
            raise ValueError(f"{quoted(text)}: months and years vary in length; use days, or cron")
        if part[2] not in _UNITS_US:
            break
        total_us += _number(part[1]) * _UNITS_US[part[2]]
        position = part.end()
    if not body or position < len(body):
        raise ValueError(f"{quoted(text)} is not a duration such as 90s, 1h30m or '2 days'")
    return total_us


def parse_size(text: str) -> int:
    """Bytes. "2G" and "2GiB" count in 1,024s, as Docker does; "2GB" counts in 1,000s."""
    size = _SIZE.fullmatch(text.strip().lower())
    if size is None:
        raise ValueError(f"{quoted(text)} is not a size such as 512MiB or 2G")
    number, prefix, binary, byte = size.groups()
    base = 1000 if byte and not binary else KIB
    return int(_number(number) * base ** ("kmgt".index(prefix) + 1 if prefix else 0))


def _number(text: str) -> Decimal:
    if re.fullmatch(r"[1-9][0-9]{0,2},[0-9]{3}", text):
        plain, decimal = text.replace(",", ""), text.replace(",", ".")
        raise ValueError(f"{quoted(text)} could be {plain} or {decimal}: write one of those")
    return Decimal(text.replace(",", "."))


def parse_header(text: str) -> tuple[str, str]:
    header = re.fullmatch(r"\s*([^:=\s]+)\s*[:=](.*)", text, re.DOTALL)
    if header is None:
        raise ValueError("a header is written 'Name: value'")  # the text may be a secret
    return header[1], header[2].strip()


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """The click type of a parser that raises ValueError."""

    def __init__(self, name: str, parse: Callable[[str], object]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        if re.search("[\ud800-\udfff]", value):  # how Python hands over bytes that it cannot decode
            self.fail("it is not valid UTF-8", param, ctx)
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


DURATION = Parsed("duration", parse_duration)
SIZE = Parsed("size", parse_size)
HEADER = Parsed("'NAME: VALUE'", parse_header)
