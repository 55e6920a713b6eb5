"""Plays callers, subscribers and faults at random against a world, and checks each answer."""

import itertools

from tests.simulation.model import BACKOFF, require
from tests.simulation.world import CALLER, World
from timerd.api.rpcs import RPCS
from timerd.core.errors import Code, Refusal
from timerd_client.v1 import timers_pb2 as pb

SECOND = 1_000_000
CALLBACKS = ["a", "b", "c", "d"]
WINDOW = 60 * SECOND
# Round numbers, so that deadlines often tie and often fall just on the clock.
DELAYS = [n * SECOND // 2 for n in (-4, 0, 0, 1, 1, 2, 2, 4, 6, 10, 20, 80, 7200, 200_000)]
PAUSES = [1, SECOND // 2 - 1, *[SECOND // 2] * 6, SECOND, SECOND, 5 * SECOND, 70 * SECOND]


class Driver:
    def __init__(self, seed):
        self.world = World(seed)
        self.model, self.random = self.world.model, self.world.random
        self.ids = [f"t{n}" for n in range(self.random.choice([3, 12, 40]))]
        self.numbers = itertools.count()
        self.resendable = []
        weights = {
            self.schedule: 22,
            self.cancel: 5,
            self.reschedule: 5,
            self.pause: 2,
            self.ack: 26,
            self.ack_late: 3,
            self.resend: 3,
            self.pass_time: 14,
            self.step_clock: 0.3,
            self.churn_subscribers: 3,
            self.compact: 2,
            self.fail_disk: 1,
            self.world.crash: 0.4,
        }
        # Each seed leans its own way, which finds more than one mix does.
        self.moves = list(weights)
        self.weights = [weight * self.random.choice([0.2, 1, 1, 3]) for weight in weights.values()]
        self.sync_chance = self.random.choice([0.1, 0.6, 0.95])

    def run(self, operations):
        world = self.world
        try:
            for move in self.random.choices(self.moves, self.weights, k=operations):
                move()
                world.settle()
                while world.disk.busy and self.random.random() < self.sync_chance:
                    self.sync()
                self.model.forget_some()
            self.wind_down()
        finally:
            world.shut_down()

    def sync(self):
        self.world.loop.pass_time(1)  # for a commit that is being tried again
        self.world.settle()
        self.world.disk.sync()
        self.world.settle()

    def call(self, name, request, predict):
        """`predict` changes the model and checks the response."""
        world = self.world
        if self.random.random() < 0.3:
            request.request_id = f"r{next(self.numbers)}"
            self.resendable = [*self.resendable[-8:], (name, request, predict, world.steady)]
        self.submit(name, request, predict)

    def submit(self, name, request, predict):
        answers = self.model.stored.answers
        response, stored = self.world.begin(
            name, type(request).FromString(request.SerializeToString())
        )
        if isinstance(response, Refusal):
            if response.code is Code.UNAVAILABLE:
                require(self.world.committer.failing, "refused for no reason", request)
                return
            response = response.code.name
        if request.request_id in answers:
            require(response == answers[request.request_id], "a resend got another answer", request)
        else:
            predict(response)
            if request.request_id:
                answers[request.request_id] = response
                if len(answers) > 30:
                    del answers[next(iter(answers))]
        self.world.expect_durable(stored)

    def resend(self):
        """The reply was lost, or the call was not confirmed."""
        if self.resendable:
            name, request, predict, first = self.random.choice(self.resendable)
            if self.world.steady - first <= WINDOW:
                self.submit(name, request, predict)

    def schedule(self):
        choose = self.random.choice
        every = choose([0] * 6 + [SECOND, 7 * SECOND])
        asked = {
            "callback": choose(CALLBACKS),
            "payload": b"%d" % next(self.numbers),
            "every": every,
            "catch_up": every > SECOND,
            "max_wait": 0 if every else choose([0, 0, 0, 4 * SECOND]),
        }
        timer_id, delay = choose(self.ids), choose(DELAYS)
        if_exists = choose(["FAIL", "REPLACE", "KEEP"])
        request = pb.ScheduleRequest(id=timer_id, if_exists=f"IF_EXISTS_{if_exists}")
        request.callback, request.payload = asked["callback"], asked["payload"]
        request.catch_up, request.retry.max_attempts = asked["catch_up"], -1
        request.delay.FromMicroseconds(delay)
        request.retry.min_backoff.FromMicroseconds(BACKOFF)
        request.retry.max_backoff.FromMicroseconds(BACKOFF)
        for name in ("every", "max_wait"):
            if asked[name]:
                getattr(request, name).FromMicroseconds(asked[name])

        def predict(response):
            now = self.world.now
            outcome, deadline = self.model.schedule(
                timer_id, if_exists, now, deadline=now + delay, **asked
            )
            found = (
                response if isinstance(response, str) else pb.ScheduleOutcome.Name(response.outcome)
            )
            require(found.endswith(outcome), "wrong outcome", request, found, outcome)
            if deadline is not None:
                require(response.deadline.ToMicroseconds() == deadline, "wrong deadline", request)

        self.call("Schedule", request, predict)

    def cancel(self):
        timer_id = self.random.choice(self.ids)

        def predict(response):
            found, outcome = pb.CancelOutcome.Name(response.outcome), self.model.cancel(timer_id)
            require(found.endswith(outcome), "cancel did not tell the truth", timer_id, found)

        self.call("Cancel", pb.CancelRequest(id=timer_id), predict)

    def reschedule(self):
        timer_id, delay = self.random.choice(self.ids), self.random.choice(DELAYS)
        if timer_id in self.model.timers and self.model.timers[timer_id].every:
            return
        request = pb.RescheduleRequest(id=timer_id)
        request.delay.FromMicroseconds(delay)

        def predict(response):
            if self.is_found(timer_id, response):
                deadline = self.model.reschedule(timer_id, self.world.now + delay, self.world.now)
                require(response.deadline.ToMicroseconds() == deadline, "wrong deadline", request)

        self.submit("Reschedule", request, predict)

    def pause(self):
        timer_id, paused = self.random.choice(self.ids), self.random.random() < 0.3

        def predict(response):
            if self.is_found(timer_id, response):
                self.model.set_paused(timer_id, paused)

        if paused:
            self.call("Pause", pb.PauseRequest(id=timer_id), predict)
        else:
            self.call("Resume", pb.ResumeRequest(id=timer_id), predict)

    def is_found(self, timer_id, response):
        found = timer_id in self.model.timers
        require(found == (response != "NOT_FOUND"), "wrongly found or not found", timer_id)
        return found

    def ack(self):
        if self.model.out:
            self.answer(self.random.choice(list(self.model.out)))

    def ack_late(self):
        if self.model.past:
            self.answer(self.random.choice(list(self.model.past)))

    def answer(self, receipt):
        model, world = self.model, self.world
        attempt = model.out.get(receipt) or model.past[receipt]
        timer = model.timers.get(attempt.timer_id)
        actions = ["finish"] * 8 + ["fail", "delay", "bury", "hand_back", "extend"]
        action = self.random.choice(actions if timer and timer.every else [*actions, "again"])
        request = pb.AckRequest(receipts=[receipt])
        match action:
            case "fail" | "bury":
                request.fail.permanent = action == "bury"
            case "delay":
                request.fail.retry_after.FromMicroseconds(SECOND)
            case "hand_back":
                request.hand_back = True
            case "extend":
                request.extend.FromMicroseconds(9 * SECOND)
            case "again":
                request.again.delay.FromMicroseconds(SECOND)

        def predict(response):
            stale, now = bool(response.stale_receipts), world.now
            if receipt in model.out:
                attempt.subscriber.silent = False
            if action in ("finish", "again"):
                again = now + SECOND if action == "again" else None
                counts = model.finish(receipt, now, again, found_stale=stale)
            elif action == "extend":
                counts = receipt in model.out
                attempt.ends = world.steady + 9 * SECOND
            else:
                delay = {"delay": SECOND, "hand_back": None}.get(action, BACKOFF)
                counts = model.fail(receipt, now, delay=delay, permanent=action == "bury")
            require(counts != stale, "a receipt counted wrongly", action, attempt, timer)

        self.submit("Ack", request, predict)

    def pass_time(self):
        self.world.pass_time(self.random.choice(PAUSES))

    def step_clock(self):
        step = self.random.choice([-20, -3, 3, 3600]) * SECOND
        folding = [t for t in self.model.timers.values() if t.every and not t.catch_up]
        if step < 0 and any(t.sent and not t.sent_since_startup for t in folding):
            return  # a crash has lost what was sent, and the guarantees allow an earlier run
        self.world.step_clock(step)
        self.resendable = []  # across a restart, the window is kept by the wall clock

    def churn_subscribers(self):
        subscribers = self.world.subscribers
        if len(subscribers) > self.random.randrange(6):
            self.world.disconnect(self.random.choice(subscribers))
        else:
            callbacks = self.random.sample(CALLBACKS, self.random.randint(1, 4))
            timeout = self.random.choice([2, 30]) * SECOND
            self.world.subscribe(callbacks, self.random.choice([1, 2, 5, 50]), timeout)

    def compact(self):
        self.world.compact()

    def fail_disk(self):
        self.world.disk.fail(lands=self.random.random() < 0.5)

    def wind_down(self):
        """With nothing live, next to nothing may be left in memory or on disk."""
        world = self.world
        for subscriber in list(world.subscribers):
            world.disconnect(subscriber)
        while world.disk.busy:
            self.sync()
        for timer_id in self.ids:
            world.begin("Cancel", pb.CancelRequest(id=timer_id))
            self.model.cancel(timer_id)
        everything = pb.DeleteDeadLettersRequest(filter={"all": True})
        self.model.stored.dead.clear()
        world.wait(world.service.begin(RPCS["DeleteDeadLetters"], CALLER, everything))
        for _ in range(3):
            world.pass_time(2 * WINDOW)
            world.compact()
            for _ in range(40):
                self.sync()
        require(world.namespaces.commons.budget.used == 0, "memory is not given back")
        size = sum(len(row.data) for row in world.disk.rows.values())
        require(size < 2_000, "the disk is not given back", size)
        world.crash()
