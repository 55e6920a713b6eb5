"""Turns a function into a client command: connection options, help, errors and exit status."""

import inspect
import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import click

from timerd.cli.connection import CONNECTION_OPTIONS, Connection
from timerd.cli.group import Group
from timerd_client import errors

_PIPE_CLOSED = 141  # 128 + SIGPIPE, a signal that Windows lacks
_HINTS: dict[type[errors.TimerdError], str] = {
    errors.AlreadyExists: "the option is --if-exists",
    errors.Unauthenticated: "see --token or TIMERD_TOKEN",
    errors.Unavailable: "see --address or TIMERD_ADDRESS",
}


class Command(click.Command):
    """A command whose help ends with its `epilog`, which has one example on each line."""

    allow_extra_args = True  # to refuse them below, with their usual cause

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        extra = super().parse_args(ctx, args)
        if extra and not ctx.resilient_parsing:
            ctx.fail(f"Unexpected argument {extra[0]!r}. Put a value that has spaces in quotes.")
        return extra

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for param in self.get_params(ctx):
            if record := isinstance(param, click.Option) and param.get_help_record(ctx):
                common = "Common options (each also a variable, such as TIMERD_ADDRESS)"
                title = common if param in CONNECTION_OPTIONS else "Options"
                sections.setdefault(title, []).append(record)
        for title in sorted(sections, reverse=True):
            with formatter.section(title):
                formatter.write_dl(sections[title])

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_examples(formatter, [self])


class _ClientGroup(Group):
    """A group whose help has the examples of all its commands."""

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        _write_examples(formatter, self.commands.values())


def _write_examples(formatter: click.HelpFormatter, commands: Iterable[click.Command]) -> None:
    with formatter.section("Examples"):
        for command in commands:
            for line in inspect.cleandoc(command.epilog or "").splitlines():
                formatter.write(f"  {line}\n")  # never wrapped, so that it can be pasted


def client_command(name: str, examples: str) -> Callable[[Callable[..., None]], click.Command]:
    """Makes a command of a function whose first parameter is a Connection."""

    def decorate(function: Callable[..., None]) -> click.Command:
        def run(**values: Any) -> None:
            with _clean_exit(), closing(Connection(values)) as daemon:
                function(daemon, **values)

        command = click.command(name, cls=Command, epilog=examples)(function)
        command.params += CONNECTION_OPTIONS
        command.callback = run
        return command

    return decorate


def client_group(name: str, summary: str, *commands: click.Command) -> click.Group:
    """Makes a group of client commands. The first of `commands` is the default."""
    default = commands[0].name
    text = f"{summary}\n\nWithout a command, this runs {default!r}."
    return _ClientGroup(name, commands, help=text, default=default, no_args_is_help=False)


@contextmanager
def _clean_exit() -> Iterator[None]:
    """Turns the client's and the system's errors into one line and an exit status."""
    if sys.stdout is None:  # click would print nothing, and subscribe would ack all the same
        raise click.ClickException("standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with _unwind_on_sigterm():
            yield
    except errors.TimerdError as error:
        hint = _HINTS.get(type(error))
        raise click.ClickException(f"{error} ({hint})" if hint else str(error)) from None
    except OSError as error:
        _drop_unwritten_output()
        if isinstance(error, BrokenPipeError):
            sys.exit(_PIPE_CLOSED)
        raise click.ClickException(error.strerror or str(error)) from None


def _drop_unwritten_output() -> None:
    """Discards buffered output, or Python would retry it at exit and print an error."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _unwind_on_sigterm() -> Iterator[None]:
    """Makes SIGTERM act like Ctrl-C, so that events are handed back and partial files removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
