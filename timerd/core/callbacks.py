"""Registered and paused callbacks, and the secrets that sign webhooks."""

from collections.abc import Iterator

from msgspec.structs import replace

from timerd.common import limits
from timerd.common.errors import ApiError, Code
from timerd.core.context import Context
from timerd.core.queues.keys import Keys
from timerd.core.queues.registry import Queues
from timerd.model.callback import Callback, Secret
from timerd.timing.deadline_queue import SLICE


class Callbacks:
    """Changes the settings of callbacks. Each is held by the queue that it governs."""

    def __init__(self, context: Context, queues: Queues, keys: Keys) -> None:
        self.secret: Secret | None = None  # the namespace's, made when first needed
        self._context = context
        self._queues = queues
        self._keys = keys
        self.get = queues.callback

    def walk(self) -> Iterator[Callback]:
        """Each callback that is registered or paused, as it is when its turn comes."""
        for name in list(self._queues.by_name):
            callback = self.get(name)
            if callback.registered or callback.paused:
                yield callback

    def register(self, callback: Callback) -> None:
        """Replaces its settings. It stays paused, and keeps its secret unless given another."""
        limits.check_http_values(callback.headers)
        old = self.get(callback.name)
        if old.webhook and not callback.webhook:
            raise ApiError(
                Code.FAILED_PRECONDITION,
                f"the callback {callback.name!r} has a webhook, which this would remove: give the "
                "webhook again, or remove the callback first to send its events to subscribers",
            )
        secret = callback.secret
        if not secret or (old.secret and old.secret.current == secret.current):
            secret = old.secret
        self.put(replace(callback, registered=True, paused=old.paused, secret=secret))

    def remove(self, name: str) -> None:
        self.put(Callback(name, paused=self._registered(name).paused))

    def set_paused(self, name: str, paused: bool) -> None:
        self.put(replace(self.get(name), paused=paused))

    def put(self, callback: Callback) -> None:
        context = self._context
        old = self.get(callback.name)
        if callback.registered and not old.registered:
            context.shared.budget.require(1)
        self._queues.reserve(callback.name)
        if callback.webhook:
            self.secret_for("")
        queue = self._queues.configure(callback)
        context.journal.write(callback)
        if (old.key_concurrency, old.key_rate) != (callback.key_concurrency, callback.key_rate):
            context.run(self._keys.review_all, reads=self._keys.count > SLICE)
        # No request may be signed with a secret that a crash could lose.
        self._queues.await_commit(queue, context.journal.next_seq())

    def secret_for(self, name: str) -> Secret:
        """The secret that signs for this callback; with no name, the namespace's."""
        if secret := name and self.get(name).secret:
            return secret
        return self.secret or self.set_secret(Secret(self._context.shared.new_secret()))

    def show_secret(self, name: str) -> Secret:
        """Like `secret_for`, but a callback must be registered."""
        return self.secret_for(name and self._registered(name).name)

    def set_secret(self, secret: Secret) -> Secret:
        self.secret = secret
        self._context.journal.write(secret)
        return secret

    def remove_secret(self) -> None:
        if self.secret:
            self.secret = None
            self._context.journal.write(Secret(""))

    def rotate(self, name: str, current: str, overlap_us: int) -> Secret:
        """Changes to this secret, or to a new one. The old one signs too during the overlap."""
        callback = self._registered(name) if name else None
        old = self.secret_for(name)
        if current == old.current:
            return old
        until_us = self._context.now.wall_us + overlap_us
        secret = Secret(current or self._context.shared.new_secret(), old.current, until_us)
        if callback is None:
            return self.set_secret(secret)
        self.put(replace(callback, secret=secret))
        return secret

    def signing_secrets(self, name: str) -> tuple[str, ...]:
        """The keys that a request of this callback is signed with now."""
        secret = self.secret_for(name)
        if secret.previous_until_us > self._context.now.wall_us:
            return secret.current, secret.previous
        return (secret.current,)

    def _registered(self, name: str) -> Callback:
        callback = self.get(name)
        if not callback.registered:
            raise ApiError(Code.NOT_FOUND, f"no callback is registered as {name!r}")
        return callback
