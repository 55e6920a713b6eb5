"""Reads the fields that the filters of all calls have in common."""

from typing import Any, TypeVar

from msgspec.structs import replace

from timerd.common.limits import check_key, check_labels
from timerd.model.terms import TermFilter

F = TypeVar("F", bound=TermFilter)


def with_terms(wanted: F, message: Any) -> F:
    """The filter, narrowed to the `key` and the `labels` of a message."""
    return replace(wanted, key=check_key(message.key), labels=check_labels(message.labels))
