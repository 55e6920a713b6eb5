"""A Pipeline from one node to another."""

import pytest

from timerd.api.routing import NotHere
from timerd.cluster.pipelines import Pipeline
from timerd.common.errors import ApiError, Code


async def test_a_refusal_is_not_repeated_for_batches_that_were_never_sent():
    async def refuse(requests, write):
        await anext(requests)
        raise ApiError(Code.PERMISSION_DENIED, "the token has read")

    pipeline = Pipeline(refuse)
    reply = await pipeline.send(b"first")
    assert (await reply).code is Code.PERMISSION_DENIED
    with pytest.raises(NotHere):
        await pipeline.send(b"second")
