"""The `timerd` command. A command's module is imported only when that command is used."""

from importlib import import_module

import click
from click.shell_completion import CompletionItem

from timerd.cli.group import CONNECTION_FLAGS, Group

# By section of the help: each command's "module:attribute" in commands/, and its summary.
SECTIONS = {
    "Timers": {
        "schedule": ("timers:schedule", "Set a timer, once or recurring"),
        "reschedule": ("timers:reschedule", "Move a timer's deadline"),
        "cancel": ("timers:cancel", "Cancel timers by id, or all that match"),
        "purge": ("timers:purge", "Erase timers, dead letters and history"),
        "pause": ("timers:pause", "Hold back a timer or a callback"),
        "resume": ("timers:resume", "Undo a pause"),
        "run-now": ("timers:run_now", "Fire a timer without waiting"),
        "apply": ("apply:apply", "Make an owner's series exactly those of a file"),
        "preview": ("timers:preview", "Show when a recurrence would run"),
    },
    "Looking": {
        "get": ("timers:get", "Show one timer"),
        "list": ("listings:list_timers", "Show timers"),
        "history": ("listings:history", "Show what became of events"),
        "stats": ("admin:stats", "Count timers and outcomes"),
    },
    "Delivery": {
        "subscribe": ("subscriptions:subscribe", "Print events as they fall due"),
        "ack": ("subscriptions:ack", "Finish, fail, extend or hand back events"),
        "drain": ("subscriptions:drain", "Send no more to a subscription"),
        "callbacks": ("callbacks:callbacks", "List, register and remove callbacks"),
        "dead-letters": ("dead_letters:dead_letters", "List, retry and delete dead letters"),
        "secret": ("callbacks:secret", "Show or rotate the secret that signs webhooks"),
    },
    "Operating": {
        "serve": ("serve:serve", "Run the daemon"),
        "relay": ("relay:relay", "Send the rows of an application's outbox"),
        "export": ("backup:export", "Save all that a daemon stores"),
        "import": ("backup:import_file", "Load an export, or timers from a file"),
        "namespaces": ("admin:namespaces", "List and delete namespaces"),
        "cluster": ("admin:cluster", "Show the nodes and who owns each namespace"),
        "advance-clock": ("admin:advance_clock", "Move a manual clock"),
        "bench": ("bench:bench", "Measure speed and punctuality"),
        "completion": ("admin:completion", "Print the script for shell completion"),
    },
}
COMMANDS = {name: entry for section in SECTIONS.values() for name, entry in section.items()}


class LazyGroup(Group):
    """The top-level group, which lists and completes commands without importing them."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        noun, name = COMMANDS[cmd_name][0].split(":")
        command: click.Command = getattr(import_module(f"timerd.cli.commands.{noun}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for title, commands in SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), it[1]) for name, it in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        words = {name: summary for name, (_, summary) in COMMANDS.items()}
        if incomplete.startswith("-"):
            words = dict.fromkeys([*CONNECTION_FLAGS, "--help", "--version"], "")
        return [CompletionItem(it, help=words[it]) for it in words if it.startswith(incomplete)]


@click.group(
    "timerd",
    cls=LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Examples:
  timerd serve
  timerd schedule reminders --in 90s --payload 'tea is ready'
  timerd subscribe reminders --count 1

Client commands take --address, --namespace, --token, --json and the TLS options, before or after
the command's name. "timerd COMMAND --help" says more.""",
)
@click.version_option(package_name="timerd", message="timerd %(version)s")
def main() -> None:
    """Durable timers, fired on time to subscribers and webhooks."""
