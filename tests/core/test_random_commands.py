"""Every option and command at random, held to what must be true of any engine.

The simulation checks the promises for the common timers. This looks for what only an odd mixture
brings out: an exception, a count that drifts, a run that is stuck, or a change with no record.
"""

from collections import Counter
from contextlib import suppress
from random import Random

import pytest
from msgspec import to_builtins

from tests.core.rig import Rig, us
from timerd.common.errors import ApiError
from timerd.common.units import NEVER
from timerd.model.attempt import Again
from timerd.model.callback import Callback
from timerd.model.options import IfExists, ScheduleOptions, TimerOptions, Webhook
from timerd.model.retry import RetryPolicy
from timerd.model.tables import load_us
from timerd.model.timer import State
from timerd.model.webhook_result import Contact, WebhookResult
from timerd.recurrence.rule import Recurrence

IDS = "abcdef"
CALLBACKS = ["jobs", "mail"]
HOOK = Webhook("http://hooks.test/x", "POST", "http://hooks.test")
REPLIES = [
    *[WebhookResult(Contact.ANSWERED, 200)] * 4,
    WebhookResult(Contact.ANSWERED, 410, "gone"),
    WebhookResult(Contact.ANSWERED, 503, "busy", retry_after_us=us(3)),
    WebhookResult(Contact.SILENT, error="silent"),
    WebhookResult(Contact.UNREACHABLE, error="unreachable"),
    WebhookResult(Contact.NOT_TRIED, error="not tried"),
]


class Player:
    def __init__(self, seed):
        self.random = Random(seed)
        self.pick = self.random.choice
        self.rig = Rig(origin_concurrency=4)
        self.held, self.old, self.subscriptions = [], [], []
        self.moves = [getattr(self, name) for name in dir(self) if name.startswith("do_")]
        self.moves += [self.do_schedule, self.do_wait, self.do_answer, self.do_answer] * 4

    @property
    def engine(self):
        return self.rig.engine

    def play(self, moves):
        for _ in range(moves):
            with suppress(ApiError):
                self.pick(self.moves)()
            if self.random.random() < 0.6:
                self.receive(self.rig.fire())
            self.check_counts()

    def receive(self, events):
        assert all(event.deadline <= self.rig.time for event in events if event.attempt == 1)
        self.held += events

    def when_us(self):
        return self.rig.now.wall_us + us(self.pick([-40, -1, 0, 0, 1, 2, 7, 60]))

    def some_ids(self):
        return self.random.choices(IDS, k=self.pick([1, 1, 3]))

    def retry(self):
        return RetryPolicy(self.pick([0, 1, 2, 3, -1]), self.pick([0, us(0.5)]))

    def rule(self):
        pick = self.pick
        rule = pick([{"every_us": us(2)}, {"gap_us": us(2)}, {"cron": "*/3 * * * * *"}])
        return Recurrence(
            **rule,
            jitter_us=us(pick([0, 0, 1, 5])),
            until_us=self.rig.now.wall_us + us(pick([3, 20, 10**6])),
            max_runs=pick([0, 0, 1, 5]),
            max_concurrent=1 if "gap_us" in rule else pick([1, 3]),
            catch_up=pick([False, True]),
        ).checked()

    def options(self):
        pick = self.pick
        rule = self.rule() if pick([False, True]) else None
        queue = pick([*CALLBACKS, HOOK.origin])
        options = TimerOptions(
            queue,
            HOOK if queue == HOOK.origin else None,
            retry=self.retry(),
            max_lateness_us=us(pick([0, 0, 2])),
            max_wait_us=0 if rule else us(pick([0, 0, 5])),
            recurrence=rule,
        )
        return ScheduleOptions(options.interned(), pick(list(IfExists)))

    def do_schedule(self):
        ids = self.some_ids()
        payloads = [b"x" * self.pick([0, 5]) for _ in ids]
        options, deadlines_us = [self.options() for _ in ids], [self.when_us() for _ in ids]
        self.rig.load(*ids).schedule(options, ids, deadlines_us, payloads)

    def do_reschedule(self):
        ids = self.some_ids()
        self.rig.load(*ids).reschedule(ids, [self.when_us() for _ in ids])

    def do_cancel(self):
        ids = self.some_ids()
        self.rig.load(*ids).cancel(ids)

    def do_pause(self):
        timer_id = self.pick(IDS)
        self.rig.load(timer_id).set_paused(timer_id, self.pick([False, False, True]))

    def do_run_now(self):
        timer_id = self.pick(IDS)
        self.rig.load(timer_id).run_now(timer_id)

    def do_register(self):
        pick, engine, name = self.pick, self.engine, self.pick(CALLBACKS)
        settings = {"retry": self.retry(), "concurrency": pick([0, 1]), "rate": pick([0, 0, 2.0])}
        match pick(["register", "remove", "remove", "pause"]):
            case "register":
                engine.register_callback(Callback(name, webhook=pick([None, HOOK]), **settings))
            case "remove":
                engine.remove_callback(name)
            case "pause":
                engine.set_callback_paused(name, pick([False, False, True]))

    def do_subscribe(self):
        names = self.pick([CALLBACKS, CALLBACKS[:1], CALLBACKS[1:]])
        limit, timeout = self.pick([1, 8]), self.pick([3, 100])
        self.subscriptions.append(self.rig.subscribe(*names, limit=limit, timeout=timeout))

    def do_unsubscribe(self):
        if self.subscriptions:
            leaving = self.subscriptions.pop(self.random.randrange(len(self.subscriptions)))
            self.engine.unsubscribe(leaving, by_daemon=self.pick([False, True]))

    def do_answer(self):
        if self.held:
            event = self.held.pop(self.random.randrange(len(self.held)))
            if event.is_webhook:
                self.engine.webhooks_ended([(event.receipt, self.pick(REPLIES))])
            else:
                self.answer(event)
                self.old.append(event)

    def do_answer_again(self):
        if self.old:
            self.answer(self.pick(self.old[-10:]))

    def answer(self, event):
        match self.pick(["ack", "ack", "again", "fail", "fail", "hand back", "extend"]):
            case "ack":
                self.rig.ack(event)
            case "again":
                self.rig.ack(event, again=Again(self.when_us(), self.pick([None, b"again"])))
            case "fail":
                self.rig.fail(event, permanent=self.pick([False, False, True]))
            case "hand back":
                self.engine.hand_back([event.receipt])
            case "extend":
                self.engine.extend([event.receipt], us(5))

    def do_dead_letter(self):
        if letters := sorted(self.rig.dead_letters(), key=lambda letter: letter.run.event_id):
            self.pick([self.rig.retry, self.rig.delete])(self.pick(letters))

    def do_wait(self):
        self.receive(self.rig.at(self.rig.time + self.pick([0.25, 1, 1, 3, 12])))

    def do_step_the_clock(self):
        self.receive(self.rig.step_to(self.rig.time + self.pick([-5, 0, 5])))

    def do_checkpoint(self):
        self.rig.checkpoint()

    def do_restart(self):
        if self.pick([False, False, True]):
            self.restart()

    def restart(self):
        """Once every attempt has ended, the journal must hold all that memory does."""
        list(self.engine.abandon_attempts(us(1)))
        self.rig.commit()
        before = stored(self.rig)
        self.rig.restart()
        assert stored(self.rig) == before
        self.held = [event for event in self.held if not event.is_webhook]
        self.subscriptions.clear()

    def is_queued(self, timer):
        in_memory = self.engine._store.get(timer.id)
        return timer.place is not None if in_memory else load_us(timer) != NEVER

    def check_counts(self):
        engine = self.engine
        timers, gauges = self.rig.timers(), engine.gauges()
        assert gauges.timers == len(timers)
        assert gauges.paused == sum(timer.paused for timer in timers)
        assert gauges.series == sum(bool(timer.options.recurrence) for timer in timers)
        queues = list(filter(None, map(engine.queue_stats, engine.queue_names())))
        assert sum(queue.in_flight for queue in queues) == engine.gauges().in_flight
        queued = Counter(timer.options.queue for timer in timers if self.is_queued(timer))
        assert queued == Counter({queue.callback.name: queue.waiting for queue in queues})
        for timer in timers:
            assert timer.state is not State.ENDED
            assert (timer.state is State.IN_FLIGHT) == (timer.in_flight and not timer.paused)
            assert (timer.state is State.PAUSED) == timer.paused
            if series := timer.series:
                assert timer.due_us == series.due_us(timer.options.recurrence)

    def check_that_all_can_finish(self):
        rig, engine = self.rig, self.engine
        for subscription_id in self.subscriptions:
            engine.unsubscribe(subscription_id)
        for name in CALLBACKS:
            engine._callbacks.put(Callback(name))
        subscription_id = rig.subscribe(*CALLBACKS)
        for timer in rig.timers():
            rig.load(timer.id).set_paused(timer.id, False)
        self.held = [event for event in self.held if event.is_webhook]
        for _ in range(100):
            for event in self.held:
                if event.is_webhook:
                    engine.webhooks_ended([(event.receipt, REPLIES[0])])
                else:
                    rig.ack(event)
                timer = rig.load(event.timer_id)._store.get(event.timer_id)
                if timer and timer.options.recurrence:
                    rig.cancel(timer.id)
            self.held = rig.at(rig.time + min(engine.wait_us() / 1e6, 3600))
        for letter in rig.dead_letters():
            rig.delete(letter)
        rig.fire()
        # A series whose every run is dropped sends nothing, but must still be in its queue.
        for timer in rig.timers():
            assert timer.options.recurrence
            assert timer.options.max_lateness_us
            assert self.is_queued(timer)
            rig.cancel(timer.id)
        engine.unsubscribe(subscription_id)
        rig.checkpoint()
        rig.fire()
        assert (engine.gauges().in_flight, rig.shared.budget.used) == (0, 0)


def stored(rig):
    timers = {
        timer.id: (
            timer.due_us,
            timer.payload,
            timer.options,
            to_builtins(timer.run or timer.series),
        )
        for timer in rig.timers()
    }
    letters = {letter.run.event_id: letter for letter in rig.dead_letters()}
    callbacks = {callback.name: callback for callback in rig.engine._callbacks.walk()}
    return timers, letters, callbacks, rig.engine._callbacks.secret


@pytest.mark.parametrize("seed", range(25))
def test_any_mixture_of_commands_leaves_the_engine_sound(seed):
    player = Player(seed)
    player.play(400)
    player.check_that_all_can_finish()
