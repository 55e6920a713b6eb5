"""Turns attempts into webhook requests, and tells the engine what came of each."""

import asyncio

from timerd.common.limits import Headers, is_reserved_header
from timerd.delivery.webhooks.sender import Sender, WebhookRequest
from timerd.model.attempt import Attempt
from timerd.model.callback import DEFAULT_TIMEOUT_US
from timerd.model.options import LINK_HEADER, TRACE_HEADERS
from timerd.model.webhook_result import WebhookResult
from timerd.runtime.namespace import Namespace


class Webhooks:
    """The webhook requests in flight, with a task for each."""

    def __init__(self, sender: Sender) -> None:
        self._sender = sender
        self._loop = asyncio.get_running_loop()
        self._tasks: set[asyncio.Task[None]] = set()
        self._results: dict[Namespace, list[tuple[str, WebhookResult]]] = {}  # of this loop turn

    def send(self, namespace: Namespace, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            options = attempt.options
            webhook, headers, timeout_us = options.webhook, options.headers, 0
            if headers:
                headers = _without_linked_trace(options.event_headers)
            if webhook is None:
                callback = namespace.engine.callback(options.queue)
                webhook, timeout_us = callback.webhook, callback.timeout_us
                headers = _merged(headers, callback.headers) if headers else callback.headers
            assert webhook
            request = WebhookRequest(
                namespace=namespace.name,
                url=webhook.url,
                origin=webhook.origin,
                method=webhook.method,
                headers=headers,
                body=attempt.payload,
                event_id=attempt.event_id,
                timer_id=attempt.timer_id,
                deadline_us=attempt.deadline_us,
                attempt=attempt.number,
                missed=attempt.missed,
                secrets=namespace.engine.signing_secrets(options.callback),
                timeout_us=timeout_us or DEFAULT_TIMEOUT_US,
                key=options.key,
                timezone=options.recurrence.timezone if options.recurrence else "",
            )
            task = self._loop.create_task(self._send(namespace, request, attempt.receipt))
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

    async def _send(self, namespace: Namespace, request: WebhookRequest, receipt: str) -> None:
        result = await self._sender.send(request)
        if namespace not in self._results:
            self._results[namespace] = []
            self._loop.call_soon(self._report, namespace)
            namespace.wake()  # now, so that its step comes in the same turn as the report
        self._results[namespace].append((receipt, result))

    def _report(self, namespace: Namespace) -> None:
        results = self._results.pop(namespace)
        if not namespace.closed:
            namespace.enter().webhooks_ended(results)
            return
        for receipt, result in results:
            if not result.error:
                namespace.owner.pass_on_ack(namespace, receipt)


def _without_linked_trace(headers: Headers) -> Headers:
    """A web server joins the trace that it is sent, so all runs of a series would share one."""
    for name, _ in headers:
        if name.lower() == LINK_HEADER:
            return tuple(pair for pair in headers if pair[0].lower() not in TRACE_HEADERS)
    return headers


def _merged(own: Headers, registered: Headers) -> Headers:
    """The callback's win, so that a producer cannot change how the request is authorised."""
    taken = {name.lower() for name, _ in registered}
    kept = (
        pair for pair in own if pair[0].lower() not in taken and not is_reserved_header(pair[0])
    )
    return (*kept, *registered)
