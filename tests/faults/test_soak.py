"""A short run of the soak test, and proof that it can find a leak."""

from tests.faults import soak


def test_a_short_soak_grows_nothing(tmp_path):
    assert soak.run(tmp_path, duration_s=1, tick_s=0.05, cached=1) == []


def test_the_soak_finds_a_leak():
    samples = [
        {("daemon", "descriptors"): 20 + n // 4, ("client", "threads"): 9} for n in range(99)
    ]
    assert soak.growth(samples) == ["daemon descriptors grew from 32 to 44"]
