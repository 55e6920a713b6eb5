"""A short run of the overload test."""

import pytest

from tests.faults import overload
from timerd.common.units import MIB


@pytest.mark.parametrize("way", overload.WAYS)
def test_ten_times_what_fits_is_refused_clearly_and_the_daemon_recovers(tmp_path, way):
    assert overload.flood(tmp_path, way, overload.Bounds(2 * MIB, 256 * MIB, 30, 30)) == []
