"""A backend for Django's tasks API. A task is a timer in the outbox, and a queue is a callback."""

import contextlib
import sys
import traceback
from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from operator import attrgetter
from typing import Any

import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connections, reset_queries
from django.utils import timezone
from django.utils.crypto import get_random_string

from timerd_client import Event, GiveUp, InvalidArgument
from timerd_client.django import schedule

# Django 6 has the API built in. Its backport has the same modules, with classes of its own.
_BACKPORT = django.VERSION < (6,) or "django_tasks" in settings.INSTALLED_APPS
_API = "django_tasks" if _BACKPORT else "django.tasks"
try:
    _tasks, _signals = import_module(f"{_API}.base"), import_module(f"{_API}.signals")
except ModuleNotFoundError as error:
    raise ImproperlyConfigured("tasks need Django 6, or: pip install django-tasks") from error
_BaseTaskBackend: Any = import_module(f"{_API}.backends.base").BaseTaskBackend
_Status = _tasks.TaskResultStatus
task_backends = import_module(_API).task_backends

_CALLBACK_PREFIX = "django."
_WORKER_ID = get_random_string(32)


def callback_name(queue: str) -> str:
    return _CALLBACK_PREFIX + queue


class TimerdBackend(_BaseTaskBackend):  # type: ignore[misc]
    """Enqueues tasks with the current transaction. Its OPTIONS are DATABASE and NAMESPACE."""

    supports_defer = True
    supports_async_task = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - {"DATABASE", "NAMESPACE"}:
            raise ImproperlyConfigured(
                f"TASKS[{alias!r}] has the option {min(unknown)}; these are: DATABASE, NAMESPACE. "
                "The daemon's address and token go in the setting TIMERD"
            )
        self.namespace: str | None = self.options.get("NAMESPACE")

    def enqueue(self, task: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Writes the task to the outbox. The result's id is that of its timer."""
        self.validate_task(task)
        module, name = task.func.__module__, task.func.__qualname__
        if _declared(module, name) is None:
            raise InvalidArgument(
                f"a worker could not find {task.module_path}: declare it with @task, in a module"
            )
        now = timezone.now()
        result = self._result(task, get_random_string(32), now, args, kwargs)
        schedule(
            callback_name(task.queue_name),
            after=None if task.run_after else 0,
            at=task.run_after and _aware(task.run_after),
            id=result.id,
            payload={
                "module": module,
                "name": name,
                "args": result.args,
                "kwargs": result.kwargs,
                "enqueued_at": now.isoformat(),
                "run_after": task.run_after and task.run_after.isoformat(),
            },
            namespace=self.namespace,
            using=self.options.get("DATABASE"),
        )
        _signals.task_enqueued.send(type(self), task_result=result)
        return result

    def handle(self, event: Event) -> None:
        """Runs the task of an event. Database connections are treated as in a request."""
        reset_queries()
        _close_old_connections()
        try:
            self._run(self._read(event), event.attempt)
        finally:
            _close_old_connections()

    def _read(self, event: Event) -> Any:
        try:
            call = event.json()
            module, name = str(call["module"]), str(call["name"])
            args, kwargs = list(call["args"]), dict(call["kwargs"])
            enqueued_at = datetime.fromisoformat(call["enqueued_at"])
            run_after = call["run_after"] and datetime.fromisoformat(call["run_after"])
        except (KeyError, TypeError, ValueError):
            raise GiveUp("the payload is not that of a task") from None
        if _is_in_project(module):
            import_module(module)
        if (task := _declared(module, name)) is None:
            # This is retried: during a deployment, a newer worker may have it.
            raise LookupError(f"{f'{module}.{name}'!r} is not a task that this worker knows")
        queue = event.callback.removeprefix(_CALLBACK_PREFIX)
        task = task.using(backend=self.alias, queue_name=queue, run_after=run_after)
        return self._result(task, event.timer_id, enqueued_at, args, kwargs)

    def _run(self, result: Any, attempt: int) -> None:
        task, now = result.task, timezone.now()
        result.worker_ids.extend([""] * (attempt - 1) + [_WORKER_ID])  # attempts are their count
        _update(result, status=_Status.RUNNING, started_at=now, last_attempted_at=now)
        _signals.task_started.send(type(self), task_result=result)
        context = [_tasks.TaskContext(task_result=result)] if task.takes_context else []
        try:
            value = task.call(*context, *result.args, **result.kwargs)
            _update(result, status=_Status.SUCCESSFUL, _return_value=value)
        except BaseException as error:
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            text = traceback.format_exc()
            result.errors.append(_tasks.TaskError(exception_class_path=path, traceback=text))
            _update(result, status=_Status.FAILED)
            raise
        finally:
            _update(result, finished_at=timezone.now())
            # A receiver that fails must not make a finished task run again.
            _signals.task_finished.send_robust(type(self), task_result=result)

    def _result(self, task: Any, id: str, enqueued_at: datetime, args: Any, kwargs: Any) -> Any:
        return _tasks.TaskResult(
            task=task,
            id=id,
            status=_Status.READY,
            enqueued_at=enqueued_at,
            started_at=None,
            last_attempted_at=None,
            finished_at=None,
            args=args,
            kwargs=kwargs,
            backend=self.alias,
            errors=[],
            worker_ids=[],
        )


def _close_old_connections() -> None:
    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:  # as under TestCase, whose transaction must go on
            connection.close_if_unusable_or_obsolete()


def _declared(module: str, name: str) -> Any:
    """The task of that name in a module that is imported, or None."""
    with contextlib.suppress(AttributeError):
        found = attrgetter(name)(sys.modules.get(module))
        if module != "__main__" and isinstance(found, _tasks.Task):
            return found
    return None


def _is_in_project(module: str) -> bool:
    """Importing runs code, so an event may cause it only in an app or the settings' package."""
    packages = [app.name for app in apps.get_app_configs()]
    packages.append((settings.SETTINGS_MODULE or "").partition(".")[0])
    inside = any(package and f"{module}.".startswith(f"{package}.") for package in packages)
    return inside and "__main__" not in module


def _aware(time: datetime) -> datetime:
    return (
        time
        if timezone.is_aware(time)
        else timezone.make_aware(time, timezone.get_default_timezone())
    )


def _update(result: Any, **fields: object) -> None:
    for name, value in fields.items():
        object.__setattr__(result, name, value)  # it is frozen for all but its backend
