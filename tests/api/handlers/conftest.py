import pytest

from tests.helpers.service import serving


@pytest.fixture
async def service():
    async with serving() as service:
        yield service
