"""The designs that the benchmark compares all do the same job."""

import json
import random
import subprocess
import sys

import pytest

from benchmarks.designs.queues import QUEUES
from benchmarks.designs.waking import WAYS
from tests.harness import PATIENCE
from tests.helpers.docs import ROOT
from timerd.common.units import MILLISECOND, MINUTE, SECOND


@pytest.mark.parametrize("name", QUEUES)
def test_a_queue_expires_what_a_sorted_table_would(name):
    rng = random.Random(1)
    queue = QUEUES[name]()
    model = {}  # deadlines by step, which is the order that breaks ties
    timers = {}
    now_us = expired = 0

    def deadline():
        span_us = rng.choice([3, MILLISECOND, SECOND, 20 * SECOND, 5 * MINUTE])
        return rng.choice([now_us + rng.randint(-2, span_us), now_us // SECOND * SECOND + span_us])

    for step in range(6000):
        action = rng.choices(["schedule", "reset", "cancel", "expire"], [5, 3, 1, 1])[0]
        if action == "schedule" or step % 3000 < 1000:  # the queue fills and thins twice
            model[step] = deadline()
            timers[step] = queue.schedule(model[step])
        elif action == "expire":
            to_the_edge_us = max(min(model.values()) - now_us - rng.randint(0, 1), 0)
            now_us += rng.choice([0, to_the_edge_us, rng.randrange(3 * SECOND)])
            due = sorted((due_us, key) for key, due_us in model.items() if due_us <= now_us)
            assert [t.seq for t in queue.expire(now_us)] == [timers[key].seq for _, key in due]
            expired += len(due)
            for _, key in due:
                del model[key]
        else:
            key = rng.choice(list(model))
            del model[key]
            if action == "cancel":
                queue.cancel(timers[key])
            else:
                model[step] = deadline()
                timers[step] = queue.reset(timers[key], model[step])
    assert expired > 1000
    assert len(queue.expire(now_us + 5 * MINUTE)) == len(model) > 0


def test_the_benchmark_reports_every_design_and_way_to_wake():
    command = [sys.executable, "-m", "benchmarks.designs", "--size=100", "--wakes=5", "--json"]
    report = json.loads(subprocess.check_output(command, cwd=ROOT, timeout=PATIENCE))
    assert report["queues"]["100"].keys() == QUEUES.keys()
    assert all(min(figures.values()) > 0 for figures in report["queues"]["100"].values())
    assert report["waking"].keys() == WAYS.keys()
