"""Fixtures: the JSON API of the shared daemon."""

import pytest

from tests.helpers.http_calls import Api


@pytest.fixture
def api(daemon, namespace):
    return Api(daemon, namespace)
