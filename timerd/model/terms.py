"""Keys and labels as the terms of an index, and as a filter."""

from typing import Protocol

from msgspec import Struct

from timerd.common.limits import Labels


class Labelled(Protocol):
    """Anything with a key and labels: the options of a timer, an event in the history, a filter."""

    @property
    def key(self) -> str: ...

    @property
    def labels(self) -> Labels: ...


def terms_of(item: Labelled) -> list[str]:
    """The terms of its labels and key. They differ, as a label's name is not empty."""
    return label_terms(item) + ([f"={item.key}"] if item.key else [])


def label_terms(item: Labelled) -> list[str]:
    """The terms that memory indexes. Keys would slow the delivery of every event that has one."""
    return [f"{name}={value}" for name, value in item.labels]


def owner_terms(owner: str) -> list[str]:
    """The term of an owner, if there is one. No key's or label's begins like it."""
    return [f"@{owner}"] if owner else []


class TermFilter(Struct, frozen=True, kw_only=True):
    """The part of a filter that asks for a key and for labels."""

    key: str = ""
    labels: Labels = ()

    @property
    def terms(self) -> list[str]:
        return terms_of(self)

    @property
    def terms_in_memory(self) -> list[str]:
        return [term for term in self.terms if not term.startswith("=")]

    def has_terms(self, item: Labelled) -> bool:
        if self.key and item.key != self.key:
            return False
        return all(map(item.labels.__contains__, self.labels))
