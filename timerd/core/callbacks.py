"""Registered and paused callbacks, and the secrets that sign webhooks."""

from collections.abc import Iterator

from msgspec.structs import replace

from timerd.common import limits
from timerd.common.errors import ApiError, Code
from timerd.common.units import DAY, SECOND
from timerd.core.context import Context
from timerd.core.dispatch.queues import Queues
from timerd.core.journal.records import Callback, Secret

DEFAULT_TIMEOUT_US = 20 * SECOND
DEFAULT_OVERLAP_US = DAY


class Callbacks:
    def __init__(self, context: Context, queues: Queues) -> None:
        self.secret: Secret | None = None  # the namespace's, made when first needed
        self._context = context
        self._queues = queues

    def get(self, name: str) -> Callback:
        queue = self._queues.by_name.get(name)
        return queue.callback if queue else Callback(name)

    def walk(self) -> Iterator[Callback]:
        """Each that is registered or paused, as it is when its turn comes."""
        for name in list(self._queues.by_name):
            callback = self.get(name)
            if callback.registered or callback.paused:
                yield callback

    def register(self, callback: Callback) -> None:
        """It stays paused if it was, and keeps its secret unless it brings another."""
        limits.check_http_values(callback.headers)
        old = self.get(callback.name)
        secret = callback.secret
        if not secret or (old.secret and old.secret.current == secret.current):
            secret = old.secret
        self.store(replace(callback, registered=True, paused=old.paused, secret=secret))

    def remove(self, name: str) -> None:
        self.store(Callback(name, paused=self.registered(name).paused))

    def set_paused(self, name: str, paused: bool) -> None:
        self.store(replace(self.get(name), paused=paused))

    def store(self, callback: Callback) -> None:
        context = self._context
        self._queues.require_room(callback.name)
        if callback.registered and not self.get(callback.name).registered:
            context.shared.budget.require(1)
        if callback.webhook:
            self.secret_for("")
        queue = self._queues.configure(callback)
        context.log.write(callback)
        # No request may be signed with a secret that a crash could lose.
        self._queues.await_commit(queue, context.log.next_seq())

    def secret_for(self, name: str) -> Secret:
        """That of the callback, or with no name of the namespace."""
        if secret := name and self.get(name).secret:
            return secret
        return self.secret or self.set_secret(Secret(self._context.shared.new_secret()))

    def set_secret(self, secret: Secret) -> Secret:
        self.secret = secret
        self._context.log.write(secret)
        return secret

    def rotate(self, name: str, current: str, overlap_us: int) -> Secret:
        callback = self.registered(name) if name else None
        old = self.secret_for(name)
        if current == old.current:
            return old
        until_us = self._context.now.wall_us + overlap_us
        secret = Secret(current or self._context.shared.new_secret(), old.current, until_us)
        if callback is None:
            return self.set_secret(secret)
        self.store(replace(callback, secret=secret))
        return secret

    def signing_secrets(self, name: str) -> tuple[str, ...]:
        secret = self.secret_for(name)
        if secret.previous_until_us > self._context.now.wall_us:
            return secret.current, secret.previous
        return (secret.current,)

    def registered(self, name: str) -> Callback:
        callback = self.get(name)
        if not callback.registered:
            raise ApiError(Code.NOT_FOUND, f"no callback is registered as {name!r}")
        return callback
