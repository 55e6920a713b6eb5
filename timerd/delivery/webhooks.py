"""Posts the events of webhook queues, and tells the engine what came of each."""

import asyncio
from collections.abc import Callable

from timerd.common.limits import Headers, is_reserved_header
from timerd.core.callbacks import DEFAULT_TIMEOUT_US
from timerd.core.sending import Events
from timerd.delivery.sender import Sender, WebhookRequest
from timerd.runtime.namespace import Namespace


class Webhooks:
    def __init__(self, sender: Sender) -> None:
        # Given the namespace's name and the receipt, if the namespace has moved meanwhile.
        self.on_late_success: Callable[[str, str], None] = lambda namespace, receipt: None
        self._sender = sender
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()

    def post(self, namespace: Namespace, events: Events) -> None:
        callbacks = namespace.engine.callbacks
        for timer, event_id, receipt in zip(
            events.timers, events.ids, events.receipts, strict=True
        ):
            options, run = timer.options, timer.run
            webhook, headers, timeout_us = options.webhook, options.headers, 0
            if webhook is None:
                callback = callbacks.get(options.queue)
                webhook, timeout_us = callback.webhook, callback.timeout_us
                headers = _merged(headers, callback.headers) if headers else callback.headers
            assert webhook
            post = WebhookRequest(
                namespace=namespace.name,
                url=webhook.url,
                origin=webhook.origin,
                method=webhook.method,
                headers=headers,
                body=timer.payload,
                event_id=event_id,
                timer_id=timer.public_id,
                deadline_us=timer.deadline_us,
                attempt=run.attempts + 1 if run else 1,
                missed=run.missed if run else 0,
                secrets=callbacks.signing_secrets(options.callback),
                timeout_us=timeout_us or DEFAULT_TIMEOUT_US,
            )
            task = self._loop.create_task(self._attempt(namespace, post, receipt))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    async def idle(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._sender.close()

    async def _attempt(self, namespace: Namespace, post: WebhookRequest, receipt: str) -> None:
        reply = await self._sender.send(post)
        if not namespace.closed:
            namespace.enter().attempts.replied(receipt, reply)
        elif not reply.error:
            self.on_late_success(namespace.name, receipt)


def _merged(own: Headers, registered: Headers) -> Headers:
    """The callback's win, so that a producer cannot change how the request is authorised."""
    taken = {name.lower() for name, _ in registered}
    kept = (
        pair for pair in own if pair[0].lower() not in taken and not is_reserved_header(pair[0])
    )
    return (*kept, *registered)
