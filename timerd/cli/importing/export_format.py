"""Writes and reads exports: JSON lines, the first with the version and the last with the count."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import msgspec

from timerd.cli.importing.problems import BadFile
from timerd.cli.output import json_lines
from timerd.cli.proto_json import Record, from_record, to_record
from timerd_client.v1 import timers_pb2 as pb

FORMAT = "timerd-export"
VERSION = 1

# An item and its namespace, or the reason why a line holds none.
ItemOrError = tuple[str, pb.Item] | ValueError

_decoder = msgspec.json.Decoder(Record)


class _FirstLine(msgspec.Struct):
    """The fields of an export's first line that an import needs."""

    version: int
    namespaces: list[str] = []


def first_line(namespaces: Sequence[str]) -> bytes:
    created = datetime.now(UTC).replace(microsecond=0)
    about = {"format": FORMAT, "version": VERSION, "created": created, "namespaces": namespaces}
    return json_lines([about])


def item_lines(namespace: str, items: Iterable[pb.Item]) -> bytes:
    return json_lines({"namespace": namespace} | to_record(it, defaults=False) for it in items)


def last_line(count: int) -> bytes:
    return json_lines([{"end": FORMAT, "items": count}])


def starts_export(line: str) -> bool:
    return re.match(rf'\s*\{{.*"format"\s*:\s*"{FORMAT}"', line) is not None


def read_first_line(line: str) -> list[str]:
    """Checks the format's version, and returns the export's namespaces."""
    try:
        about = msgspec.json.decode(line, type=_FirstLine)
    except ValueError as error:
        raise BadFile(1, f"the export's first line is damaged: {error}") from None
    if about.version != VERSION:
        cause = f"the export has format version {about.version}, and this timerd reads {VERSION}"
        raise BadFile(1, cause)
    return about.namespaces


def read_items(
    lines: Iterator[str], *, allow_incomplete: bool
) -> Iterator[tuple[int, ItemOrError]]:
    """Each item after the first line, with its line number. Checks the count at the end."""
    number, count, stated = 1, 0, None
    for number, line in enumerate(lines, 2):
        if line.isspace():
            continue
        if stated is not None:
            raise BadFile(number, "more follows the export's last line")
        try:
            record = _decoder.decode(line)
            if "end" in record:
                stated = int(record["items"])
                continue
            namespace = record.pop("namespace")
            if type(namespace) is not str:
                raise ValueError("its namespace is not text")
            parsed: ItemOrError = namespace, pb.Item(**from_record(record, pb.Item))
        except (ValueError, TypeError, KeyError, AttributeError, ArithmeticError) as error:
            if not line.endswith(("\n", "\r")):
                break  # the file was cut off within this line
            cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
            parsed = ValueError(f"the line is damaged: {cause}")
        count += 1
        yield number, parsed
    if stated != count and not allow_incomplete:
        fault = "is cut off" if stated is None else f"should have {stated:,} items, not {count:,}"
        raise BadFile(number, f"the export {fault}; --allow-incomplete takes what is there")
