import bisect
import itertools
from random import Random

import pytest

from timerd.core import deadlines
from timerd.core.deadlines import SLICE, Deadlines, Entry


def drain(queue, now, limit):
    due = []
    while queue.wake_us <= now and len(due) < limit:
        queue.tidy(now)
        due += queue.pop_due(now, limit - len(due))
    return [(entry.due_us, entry.seq) for entry in due]


@pytest.mark.parametrize("seed", range(12))
def test_it_hands_out_what_a_sorted_list_would(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(deadlines, "_SMALL_HEAP", 2)
        monkeypatch.setattr(deadlines, "_BUCKET_SIZE", 3)
        monkeypatch.setattr(deadlines, "SLICE", 4)
    random, seqs = Random(seed), itertools.count(1)
    queue, model, entries, now = Deadlines(), [], {}, 10**15
    for _ in range(4_000):
        move = random.random()
        if move < 0.6:
            key = now + int(2 ** random.uniform(0, 50)) - 1_000, next(seqs)
            if model and random.random() < 0.2:
                key = random.choice(model)[0], key[1]
            entries[key] = Entry(*key, None)
            queue.add(entries[key], now)
            bisect.insort(model, key)
        elif move < 0.85 and model:
            queue.remove(entries.pop(model.pop(random.randrange(len(model)))))
        else:
            now += int(2 ** random.uniform(0, 40)) * random.choice([1, 1, 1, -1]) * (move > 0.95)
            limit = random.choice([1, 7, 500])
            expected = [key for key in model[:limit] if key[0] <= now]
            assert drain(queue, now, limit) == expected
            del model[: len(expected)]
        assert len(queue) == len(model)
        assert not model or queue.wake_us <= model[0][0]


def test_far_entries_are_in_the_heap_before_they_are_due():
    queue, now, due_us = Deadlines(), 0, 3 * 86_400 * 10**6
    for seq in range(5_000):
        queue.add(Entry(due_us, seq, None), now)
    while queue.wake_us < due_us:
        now = max(now, queue.wake_us)
        queue.tidy(now)
    assert now < due_us - 10**6
    assert len(queue.pop_due(due_us, 5_000)) == 5_000


def test_cancelled_entries_are_swept_in_slices():
    queue = Deadlines()
    entries = [Entry(seq, seq, None) for seq in range(20 * SLICE)]
    for entry in reversed(entries):
        queue.add(entry, 0)
    for entry in entries[1:]:
        queue.remove(entry)
    slices = len(list(queue.tidy_all(0)))
    assert slices >= 19
    assert len(queue._heap) + len(queue._swept) == 1
