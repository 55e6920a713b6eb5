"""manage.py timerd_relay"""

from collections.abc import Sequence
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import Error, connections, router

from timerd_client import TimerdError
from timerd_client._relay import Relay, describe, prepare, stop_on_signals
from timerd_client.django import new_client
from timerd_client.django.models import OutboxRow


class Command(BaseCommand):
    """Runs a relay on one of the project's databases."""

    help = "Sends the committed rows of the outbox to timerd, until SIGTERM or Ctrl-C."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--database", choices=tuple(connections), help="The database whose outbox to relay."
        )
        parser.add_argument(
            "--until-empty", action="store_true", help="End once no row is left, as in a test."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        connection = connections[options["database"] or router.db_for_write(OutboxRow)]
        connection.settings_dict["AUTOCOMMIT"] = True

        def execute(sql: str, values: Sequence[Any]) -> Sequence[Any]:
            connection.queries_log.clear()  # with DEBUG it would grow
            try:
                with connection.cursor() as cursor:
                    cursor.execute(sql.replace("?", "%s"), values)
                    return cursor.fetchall() if cursor.description else ()
            except Error:
                connection.close()  # so that the next statement connects again
                raise

        try:
            prepare(execute, connection.vendor)
        except Error as error:
            raise CommandError(
                f"cannot use the outbox: {describe(error)} (has migrate been run?)"
            ) from None
        with new_client() as client, stop_on_signals() as stop:
            if options["verbosity"] and not options["until_empty"]:
                self.stderr.write(f"Relaying the outbox of {connection.alias!r}.", str)
            try:
                Relay(execute, connection.vendor, client, stop.is_set).run(options["until_empty"])
            except TimerdError as error:
                raise CommandError(error) from None
