"""What all groups of commands share: options in front of a command, and one-line failures."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from timerd.cli.text import printable

# The flags that may stand before a command's name, and how many words each takes up.
CONNECTION_FLAGS = {
    "--address": 2,
    "--namespace": 2,
    "-n": 2,
    "--token": 2,
    "--tls": 1,
    "--tls-ca": 2,
    "--tls-client-cert": 2,
    "--tls-client-key": 2,
    "--rpc-timeout": 2,
    "--json": 1,
}
INTERRUPTED = 130  # 128 + SIGINT, as shells report it


class Group(click.Group):
    """A group with a `default` command, which accepts connection flags before a command's name."""

    def __init__(self, *args: Any, default: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.default = default

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        start = 0
        while start < len(args) and (flag := args[start].partition("="))[0] in CONNECTION_FLAGS:
            start += 1 if flag[1] else CONNECTION_FLAGS[flag[0]]
        if start > len(args) and not ctx.resilient_parsing:
            raise click.UsageError(f"Option {args[-1]!r} requires an argument.")
        leading, rest = args[:start], args[start:]
        if not rest or rest[0].startswith("-"):
            asks_for_help = rest and rest[0] in ctx.help_option_names
            if self.default and not asks_for_help and not ctx.resilient_parsing:
                rest = [self.default, *rest]
            else:
                leading = []
        with _one_line_errors():
            return super().parse_args(ctx, [*rest[:1], *leading, *rest[1:]])

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        names = self.list_commands(ctx)
        if args[0] not in names and not ctx.resilient_parsing:
            from difflib import get_close_matches

            close = get_close_matches(args[0], names, 1)
            hint = f"Did you mean {close[0]!r}?" if close else f"See '{ctx.command_path} --help'."
            ctx.fail(f"No such command {args[0]!r}. {hint}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _one_line_errors():
                return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


@contextmanager
def _one_line_errors() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.ClickException as error:
        # Without a context, click prints no usage block above the message.
        kind = click.UsageError if isinstance(error, click.UsageError) else click.ClickException
        lines = error.format_message().split("\n")
        raise kind(printable(" ".join(line.strip() for line in lines))) from None
