"""Order, deadlines and cancels stay true under concurrent callers, on the real clock."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

from timerd_client import Client


def test_nothing_is_early_and_order_is_kept_under_concurrent_callers(daemon, namespace, calls):
    events = calls.subscribe(max_in_flight=10_000)

    def produce(seed):
        random = Random(seed)
        return [
            (client.schedule("jobs", after=random.uniform(0, 0.6)), time.time_ns() // 1000)
            for _ in range(125)
        ]

    with Client(daemon.address, namespace=namespace) as client, ThreadPoolExecutor(16) as pool:
        producers = [pool.submit(produce, seed) for seed in range(16)]
        received = [(event, time.time_ns() // 1000) for event in itertools.islice(events, 2_000)]
        confirmed_us = {timer.id: at for done in producers for timer, at in done.result()}

    assert sorted(event.timer_id for event, _ in received) == sorted(confirmed_us)
    latest_us = 0
    for event, at_us in received:
        deadline_us = event.deadline.ToMicroseconds()
        assert at_us >= deadline_us
        # It may follow a later deadline only if it was not yet stored when that fell due.
        assert deadline_us >= latest_us or confirmed_us[event.timer_id] > latest_us
        latest_us = max(latest_us, deadline_us)


def test_thousands_of_cancels_racing_their_deadlines_each_tell_the_truth(daemon, namespace, calls):
    events = calls.subscribe(max_in_flight=10_000)

    def race(worker):
        random, answers = Random(worker), {}
        for _ in range(250):
            timer = client.schedule(
                "jobs", after=random.choice([0, 0.0005, 0.001, 0.004, 0.02, 60])
            )
            answers[timer.id] = client.cancel(timer.id).name
        return answers

    with Client(daemon.address, namespace=namespace) as client, ThreadPoolExecutor(16) as pool:
        answers = {key: name for part in pool.map(race, range(16)) for key, name in part.items()}
    calls.schedule("last", 0.05)
    sent = [event.timer_id for event in itertools.takewhile(lambda e: e.timer_id != "last", events)]

    assert set(answers.values()) == {"CANCELLED", "TOO_LATE"}
    assert sorted(sent) == sorted(key for key, name in answers.items() if name == "TOO_LATE")
