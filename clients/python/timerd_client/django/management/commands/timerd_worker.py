"""manage.py timerd_worker"""

from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.utils.module_loading import autodiscover_modules

from timerd_client import TimerdError
from timerd_client.django import new_client
from timerd_client.django.backend import TimerdBackend, callback_name, task_backends


class Command(BaseCommand):
    """Consumes the queues of a `TimerdBackend`."""

    help = "Runs tasks as they fall due. On SIGTERM or Ctrl-C, those that have started finish."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--backend", default="default", choices=tuple(task_backends), help="Its name in TASKS."
        )
        parser.add_argument(
            "--queue",
            action="append",
            default=[],
            help="A queue, or several with commas. By default all the backend's QUEUES.",
        )
        parser.add_argument(
            "--concurrency", type=int, default=1, help="Tasks to run at once, in threads."
        )

    def handle(self, *args: Any, **options: Any) -> None:
        backend = task_backends[options["backend"]]
        if not isinstance(backend, TimerdBackend):
            raise CommandError(
                f"the BACKEND of TASKS[{backend.alias!r}] is not timerd_client.django.TimerdBackend"
            )
        named = {name.strip() for names in options["queue"] for name in names.split(",")} - {""}
        if backend.queues and (unknown := named - backend.queues):
            known = ", ".join(sorted(backend.queues))
            raise CommandError(f"there is no queue {min(unknown)!r}; QUEUES has: {known}")
        if not (queues := sorted(named or backend.queues)):
            raise CommandError("QUEUES is empty, which allows any name: choose with --queue")
        autodiscover_modules("tasks")  # so that a broken one fails now
        if options["verbosity"]:
            self.stderr.write(f"Running the tasks of: {', '.join(queues)}.", str)
        handlers = dict.fromkeys(map(callback_name, queues), backend.handle)
        try:
            with new_client() as client:
                view = client.in_namespace(backend.namespace) if backend.namespace else client
                view.consume(handlers, concurrency=options["concurrency"])
        except TimerdError as error:
            raise CommandError(error) from None
