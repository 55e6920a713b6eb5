"""A Django app: timers that commit with the transaction, and a backend for Django's tasks."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Unpack

from timerd_client import Client, NewTimer, TimerOptions, _outbox
from timerd_client._extras import needs_extra
from timerd_client._rows import Target
from timerd_client.values import Duration

with needs_extra("django"):
    from django.apps import apps as _registry
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured

if TYPE_CHECKING:
    from timerd_client.django.backend import TimerdBackend as TimerdBackend

__all__ = ["TimerdBackend", "cancel", "new_client", "reschedule", "schedule"]


def schedule(
    target: Target,
    *,
    after: Duration | None = None,
    at: datetime | None = None,
    id: str | None = None,
    payload: object = None,
    namespace: str | None = None,
    using: str | None = None,
    **options: Unpack[TimerOptions],
) -> str:
    """`Client.schedule`, once the transaction on the database `using` commits. Returns the id.

    `after` counts from this call. `namespace` is by default that of the relay.
    """
    timer = NewTimer(target, after=after, at=at, id=id, payload=payload, **options)
    row = _outbox.schedule(timer, namespace)
    _write(row, using)
    return row["timer_id"]


def reschedule(
    id: str,
    *,
    after: Duration | None = None,
    at: datetime | None = None,
    namespace: str | None = None,
    using: str | None = None,
) -> None:
    """`Client.reschedule`, once the transaction commits. `after` counts from this call."""
    _write(_outbox.reschedule(id, after, at, namespace), using)


def cancel(id: str, *, namespace: str | None = None, using: str | None = None) -> None:
    """`Client.cancel`, once the transaction commits."""
    _write(_outbox.cancel(id, namespace), using)


def new_client() -> Client:
    """A client with the arguments in the setting TIMERD, whose names may be in upper case."""
    try:
        options: dict[str, Any] = dict(getattr(settings, "TIMERD", {}))
        return Client(**{name.lower(): value for name, value in options.items()})
    except (TypeError, ValueError) as error:
        raise ImproperlyConfigured(
            f"the setting TIMERD must be Client's arguments: {error}"
        ) from None


def _write(row: _outbox.NewRow, using: str | None) -> None:
    if not _registry.is_installed(__name__):
        raise ImproperlyConfigured(f"add {__name__!r} to INSTALLED_APPS, and migrate")
    _registry.get_model("timerd", "OutboxRow")(**row).save(force_insert=True, using=using)


if not TYPE_CHECKING:

    def __getattr__(name):
        if name != "TimerdBackend":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        # Only now, as the outbox also works without a tasks API.
        from timerd_client.django.backend import TimerdBackend

        return TimerdBackend
