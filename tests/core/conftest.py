import pytest

from tests.core.rig import Rig


@pytest.fixture
def rig():
    return Rig()
