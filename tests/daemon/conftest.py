import pytest

from tests.daemon.calls import Calls


@pytest.fixture
def calls(daemon, namespace):
    return Calls(daemon, namespace)
