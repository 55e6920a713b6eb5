import socket

import pytest

from timerd.store.base import StoreError
from timerd.store.postgres_link import Link


async def test_a_silent_first_host_is_passed_over_on_the_next_try(postgres):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        link = Link(postgres.url().replace("@", f"@127.0.0.1:{silent.getsockname()[1]},"))
        with pytest.raises(StoreError, match="no answer"):
            await link.fetch("SELECT 1", timeout_s=0.1)
        assert await link.fetch("SELECT 1") == [(1,)]
        await link.close()
