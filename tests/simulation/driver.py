"""Plays callers, subscribers and faults at random against a world, and checks each answer."""

import itertools

from tests.simulation.model import BACKOFF, require
from tests.simulation.timers import Rule
from tests.simulation.world import CALLER, SECOND, World
from timerd.api.handlers import lookups
from timerd.api.rpcs import RPCS
from timerd.common.errors import ApiError, Code
from timerd_client.v1 import timers_pb2 as pb

CALLBACKS = ["a", "b", "c", "d"]
TABLES = ["timerd_timers", "ids", "deadlines", "queued", "timerd_letters", "timerd_counts"]
WINDOW = 60 * SECOND
DEDUPE_FOR = 30 * 86_400 * SECOND  # longer than any run
# Round numbers, so that deadlines often tie and often fall just on the clock.
DELAYS = [n * SECOND // 2 for n in (-200, -4, 0, 0, 1, 1, 2, 2, 4, 6, 10, 20, 80, 7200, 200_000)]
FOLDING = [Rule("every", SECOND), Rule("cron", 5 * SECOND), Rule("gap", 3 * SECOND)]
CATCHING_UP = [Rule("every", 7 * SECOND), Rule("cron", 10 * SECOND), Rule("gap", 3 * SECOND)]
PAUSES = [1, SECOND // 2 - 1, *[SECOND // 2] * 6, SECOND, SECOND, 5 * SECOND, 70 * SECOND]


class Driver:
    def __init__(self, seed):
        self.world = World(seed)
        self.model, self.random = self.world.model, self.world.random
        self.ids = [f"t{n}" for n in range(self.random.choice([3, 12, 40]))]
        # In every other seed, three timers in four share two keys.
        self.keys = {id: "kkj"[n % 4 :][:1] for n, id in enumerate(self.ids) if seed % 2}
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
            self.world.begin_glitch: 0.1,
            self.churn_subscribers: 3,
            self.world.checkpoint: 12,
            self.look_up: 2,
            self.world.export: 0.5,
            self.compare: 0.3,
            self.fail_read: 1,
            self.fail_disk: 1,
            self.crash: 0.4,
        }
        # Each seed leans its own way, which finds more than one mix does.
        self.moves = list(weights)
        self.weights = [
            size_bytes * self.random.choice([0.2, 1, 1, 3]) for size_bytes in weights.values()
        ]
        self.sync_chance = self.random.choice([0.1, 0.6, 0.95, 0.95])
        self.read_chance = self.random.choice([0.5, 0.9, 0.99])

    def run(self, operations):
        world = self.world
        try:
            for move in self.random.choices(self.moves, self.weights, k=operations):
                move()
                world.settle()
                while world.disk.busy and self.random.random() < self.sync_chance:
                    self.sync()
                world.loop.pass_time(0.001)
                world.settle()
                while world.tables.waiting and self.random.random() < self.read_chance:
                    world.end_read()
                    world.loop.pass_time(0.001)
                    world.settle()
                self.model.forget_some()
            self.wind_down()
        finally:
            world.shut_down()

    def sync(self):
        self.world.loop.pass_time(1)  # for a commit that is being tried again
        self.world.settle()
        self.world.disk.sync()
        self.world.settle()

    def call(self, name, request, predict, can_predict=lambda: True):
        """`predict` changes the model and checks the response."""
        world = self.world
        if self.random.random() < 0.3:
            number = next(self.numbers)
            request.request_id, window = f"r{number}", WINDOW
            if number % 2 and name in ("Schedule", "Cancel"):
                request.dedupe_for.FromMicroseconds(window := DEDUPE_FOR)
            self.resendable = [
                *self.resendable[-8:],
                (name, request, predict, can_predict, world.monotonic + window),
            ]
        world.make_way(request)
        if can_predict():
            self.submit(name, request, predict)

    def submit(self, name, request, predict):
        answers = self.model.stored.answers
        response, stored = self.world.begin(
            name, type(request).FromString(request.SerializeToString())
        )
        if isinstance(response, ApiError):
            if response.code is Code.UNAVAILABLE:
                require(self.world.committer.failing, "refused for no reason", request)
                return
            response = response.code.name
        if request.request_id in answers:
            require(response == answers[request.request_id], "a resend got another answer", request)
        else:
            self.model.ended = 0, 0
            predict(response)
            self.check_ends(name, request)
            if request.request_id:
                answers[request.request_id] = response
                if len(answers) > 30:
                    del answers[next(iter(answers))]
        self.world.expect_durable(stored)

    def check_ends(self, name, request):
        """A run that was owed is delivered, or its end is recorded with a cause."""
        (least, most), recorded = self.model.ended, self.world.count_recorded_ends()
        if name != "Ack":
            require(
                least <= recorded <= most,
                "runs ended off the record",
                request,
                least,
                most,
                recorded,
            )

    def resend(self):
        """The reply was lost, or the call was not confirmed."""
        if self.resendable:
            name, request, predict, can_predict, until = self.random.choice(self.resendable)
            self.world.make_way(request)
            if self.world.monotonic <= until and can_predict():
                self.submit(name, request, predict)

    def schedule(self):
        choose = self.random.choice
        timer_id, delay = choose(self.ids), choose(DELAYS)
        catch_up = self.ids.index(timer_id) % 2 == 0
        rule = choose([None] * choose([2, 9]) + (CATCHING_UP if catch_up else FOLDING))
        old = self.model.timers.get(timer_id)
        start = choose([None, None, self.world.now + delay, old and old.start])
        asked = {
            "callback": choose(CALLBACKS),
            "payload": b"%d" % next(self.numbers),
            "rule": rule,
            "catch_up": bool(rule) and catch_up,
            "max_wait": 0 if rule else choose([0, 0, 0, 4 * SECOND]),
        }
        if key := self.keys.get(timer_id, ""):
            asked |= {"key": key, "callback": CALLBACKS[self.ids.index(timer_id) // 20]}
        if_exists = choose(["FAIL", "REPLACE", "REPLACE", "KEEP"])
        request = pb.ScheduleRequest(id=timer_id, key=key, if_exists=f"IF_EXISTS_{if_exists}")
        request.callback, request.payload = asked["callback"], asked["payload"]
        request.catch_up, request.retry.max_attempts = asked["catch_up"], -1
        if start is None:
            request.delay.FromMicroseconds(delay)
        else:
            request.deadline.FromMicroseconds(start)
        request.retry.min_backoff.FromMicroseconds(BACKOFF)
        request.retry.max_backoff.FromMicroseconds(BACKOFF)
        if rule and rule.kind == "cron":
            request.cron = f"*/{rule.period // SECOND} * * * * *"
        elif rule:
            getattr(request, rule.kind).FromMicroseconds(rule.period)
        elif asked["max_wait"]:
            request.max_wait.FromMicroseconds(asked["max_wait"])

        def predict(response):
            now, refused = self.world.now, isinstance(response, str)
            found = response if refused else pb.ScheduleOutcome.Name(response.outcome)
            found_deadline = None if refused else response.deadline.ToMicroseconds()
            when = {"deadline": start or now + delay, "absolute": start is not None}
            outcome, deadline = self.model.schedule(
                timer_id, if_exists, now, found_deadline, **when, **asked
            )
            require(found.endswith(outcome), "wrong outcome", request, found, outcome)
            require(deadline in (None, found_deadline), "wrong deadline", request, deadline, old)

        def can_predict():
            return not (rule and if_exists == "REPLACE") or self.can_move(timer_id, rule, start)

        self.call("Schedule", request, predict, can_predict)

    def cancel(self, timer_id=None):
        timer_id = timer_id or self.random.choice(self.ids)

        def predict(response):
            found = pb.CancelOutcome.Name(response.outcome).removeprefix("CANCEL_OUTCOME_")
            true = self.model.cancel(timer_id, self.world.now)
            require(found in true, "cancel did not tell the truth", timer_id, found)

        self.call("Cancel", pb.CancelRequest(id=timer_id), predict)

    def reschedule(self):
        timer_id, delay = self.random.choice(self.ids), self.random.choice(DELAYS)
        request = pb.RescheduleRequest(id=timer_id)
        request.delay.FromMicroseconds(delay)

        def predict(response):
            if self.is_found(timer_id, response):
                now, found = self.world.now, response.deadline.ToMicroseconds()
                deadline = self.model.reschedule(timer_id, now + delay, now, found)
                require(deadline in (None, found), "wrong deadline", request, deadline)

        self.world.make_way(request)
        if self.can_move(timer_id):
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

    def can_move(self, timer_id, *schedule):
        old = self.model.timers.get(timer_id)
        refused = old and old.catch_up and self.world.clock.held
        return not refused and self.model.can_move(timer_id, self.world.now, *schedule)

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
        action = self.random.choice(actions if timer and timer.rule else [*actions, "again"])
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
                attempt.ends = world.monotonic + 9 * SECOND
            else:
                delay = {"delay": SECOND, "hand_back": None}.get(action, BACKOFF)
                counts = model.fail(receipt, now, delay=delay, permanent=action == "bury")
            require(counts != stale, "a receipt counted wrongly", action, attempt, timer)

        world.make_way(request)
        self.submit("Ack", request, predict)
        if action == "bury":
            world.finish_jobs()

    def pass_time(self):
        self.world.pass_time(self.random.choice(PAUSES))

    def step_clock(self):
        self.world.step_clock(self.random.choice([-20, -3, 3, 3600]) * SECOND)
        self.keep_only_lasting()

    def crash(self):
        before = self.world.now
        self.world.crash()
        if self.world.now < before:
            self.keep_only_lasting()

    def keep_only_lasting(self):
        """Across a restart the usual window is kept by the wall clock, which has just stepped."""
        self.resendable = [it for it in self.resendable if lookups.lasting_ids([it[1]])]

    def churn_subscribers(self):
        subscribers = self.world.subscribers
        if len(subscribers) > self.random.randrange(6):
            self.world.disconnect(self.random.choice(subscribers))
        else:
            callbacks = self.random.sample(CALLBACKS, self.random.randint(1, 4))
            timeout = self.random.choice([2, 30]) * SECOND
            self.world.subscribe(callbacks, self.random.choice([1, 2, 5, 50]), timeout)

    def look_up(self):
        self.world.look_up(self.random.choice(self.ids))

    def compare(self):
        """Slow reads end first, so that no series moves between two pages."""
        while self.world.tables.waiting:
            self.world.end_read()
        self.world.finish_jobs()
        self.world.compare()

    def fail_read(self):
        self.world.end_read(fails=True)

    def fail_disk(self):
        self.world.disk.fail(lands=self.random.random() < 0.5)

    def wind_down(self):
        """With nothing live, next to nothing may be left in memory or on disk."""
        world = self.world
        world.end_glitch()
        for subscriber in list(world.subscribers):
            world.disconnect(subscriber)
        world.settle()
        while world.disk.busy:
            self.sync()
        for timer_id in self.ids:
            self.cancel(timer_id)
        everything = pb.DeleteDeadLettersRequest(filter={"all": True})
        self.model.stored.dead.clear()
        while world.disk.busy:
            self.sync()
        world.wait(world.service.begin(RPCS["DeleteDeadLetters"], CALLER, everything))
        for _ in range(3):
            world.pass_time(2 * WINDOW)
            world.checkpoint()
            while not world._maintenance.done():
                self.sync()
                world.end_read()
        require(world.namespaces.shared.budget.used == 0, "memory is not given back")
        size = sum(len(row.data) for row in world.disk.rows.values())
        size += sum(map(world.tables.count, TABLES))
        require(size == 0, "the disk is not given back", size)
        world.crash()
