"""A wide subscription that is ended, as when its token is revoked, is sent no further delivery."""

import asyncio

import pytest

from tests.helpers.service import CALLER, start
from timerd.api.rpcs import RPCS
from timerd.common.errors import ApiError, Code
from timerd_client.v1 import timers_pb2 as pb


async def test_events_that_wait_behind_a_slow_write_go_back_to_their_queue(service):
    written, reading = asyncio.Queue(), asyncio.Event()

    async def write(message):
        written.put_nowait(pb.SubscribeResponse.FromString(message))
        await reading.wait()

    await start(service, "Stats")  # which makes the namespace
    request = pb.SubscribeRequest(callbacks=["jobs"], namespaces=["*"])
    serving = asyncio.create_task(service.subscribe_wide(RPCS["Subscribe"], CALLER, request, write))
    opening = await written.get()
    await start(service, "Schedule", callback="jobs", delay={})
    namespaces = service.server.namespaces
    namespace = namespaces.served["default"]
    await namespace.until(lambda: namespace.engine.gauges().in_flight)

    namespaces.wide_streams[opening.subscription_id].end(ApiError(Code.UNAUTHENTICATED, "revoked"))
    reading.set()
    with pytest.raises(ApiError, match="revoked"):
        await serving
    assert written.empty()
    gauges = namespace.engine.gauges()
    assert (gauges.timers, gauges.in_flight) == (1, 0)
