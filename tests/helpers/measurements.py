"""What a daemon says of itself, and what the system says of a process."""

import time
from contextlib import suppress

import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import PATIENCE


def metric(daemon, name, **labels):
    """The sum of the samples with this name and these labels."""
    families = text_string_to_metric_families(daemon.http_get("/metrics"))
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    assert samples, f"no metric {name}"
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def resident_bytes(daemon):
    return psutil.Process(daemon.process.pid).memory_info().rss


def disk_bytes(folder):
    total = 0
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            total += file.stat().st_size
    return total


def eventually(condition, patience_s=PATIENCE):
    """For what gives no signal, such as the size of a file. Returns the first true value."""
    end_s = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < end_s, "it did not come about in time"
        time.sleep(0.05)
    return value
