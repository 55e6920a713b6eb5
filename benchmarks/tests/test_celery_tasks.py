"""The Celery benchmark runs to its end at a small size."""

from benchmarks.celery_tasks import measure
from tests.harness import program


def test_each_due_task_is_counted_once_with_timerd():
    program("redis-server")
    figures = measure(with_timerd=True, count=100, visibility_timeout=1, grace_s=0)
    assert (figures["Fell due"], figures["Repeats"]) == (5, 0)
    assert figures["Not run 20 s after the last ETA"] == 0
    assert min(figures["  worker"], figures["  daemon"], figures["  p99"]) > 0
