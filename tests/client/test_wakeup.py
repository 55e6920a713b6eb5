"""No wake-up from a thread is lost on its way to a task."""

import asyncio

from tests.harness import PATIENCE
from timerd_client._wakeup import Wakeup


async def test_news_that_came_before_the_wait_ends_it():
    wakeup = Wakeup()
    wakeup.notify()
    await asyncio.wait_for(wakeup.wait(lambda: True), PATIENCE)


def test_a_thread_wakes_every_task_of_one_loop_after_another():
    wakeup = Wakeup()

    async def wait_together():
        waiting = asyncio.Semaphore(0)
        tasks = [asyncio.create_task(wakeup.wait(waiting.release)) for _ in range(3)]
        for _ in tasks:
            await waiting.acquire()
        assert not any(task.done() for task in tasks)
        await asyncio.to_thread(wakeup.notify)
        await asyncio.wait_for(asyncio.gather(*tasks), PATIENCE)

    for _ in range(2):
        asyncio.run(wait_together())


async def test_a_wait_that_is_given_up_leaves_nothing_behind():
    wakeup = Wakeup()
    waiting = asyncio.create_task(wakeup.wait(lambda: False))
    await asyncio.sleep(0)
    waiting.cancel()
    await asyncio.wait([waiting])
    assert not wakeup._waiters
