"""What the benchmarks' commands share."""

from typing import Any

import click


class Names(click.ParamType):
    """An option's value: a comma-separated list of names from `known`."""

    name = "names"

    def __init__(self, *known: str) -> None:
        self._choice = click.Choice(known)

    def convert(self, value: str, param: Any, ctx: Any) -> list[str]:
        return [self._choice.convert(name.strip(), param, ctx) for name in value.split(",")]
