import pytest

from tests.http.calls import Api


@pytest.fixture
def api(daemon, namespace):
    return Api(daemon, namespace)
