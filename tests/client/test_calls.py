import asyncio
import pickle
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import trustme

import timerd_client
from tests.harness import PATIENCE, until
from timerd_client import (
    AlreadyExists,
    AsyncClient,
    CancelOutcome,
    Client,
    ClientClosed,
    FailedPrecondition,
    InvalidArgument,
    NewTimer,
    NotFound,
    RetryPolicy,
    ScheduleManyError,
    TimerState,
    Unauthenticated,
    Unavailable,
    Webhook,
)
from timerd_client.v1 import timers_pb2 as pb

HOUR = timedelta(hours=1)


def test_both_clients_have_the_same_names():
    def names(kind):
        return {name for name in dir(kind) if not name.startswith("_")}

    assert names(Client) == names(AsyncClient)
    assert all(hasattr(timerd_client, name) for name in timerd_client.__all__)


def test_light_imports_load_no_grpc():
    code = "import sys, timerd.testing; from timerd_client import verify_webhook, TimerdError\n"
    code += "assert not {'grpc', 'google.protobuf', 'timerd.daemon'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_timer_is_scheduled_moved_and_cancelled(manual):
    now = manual.advance_clock(0)
    timer = manual.schedule("carts", after=1.1, id="cart", payload={"cart": "é"})
    assert (timer.id, timer.outcome.name) == ("cart", "CREATED")
    assert timer.deadline == now + timedelta(seconds=1.1)
    stored = manual.get("cart")
    assert (stored.deadline, stored.state) == (timer.deadline, TimerState.WAITING)
    assert (stored.payload, stored.header_names) == ('{"cart":"é"}'.encode(), ["content-type"])
    assert stored.every is None

    assert manual.reschedule("cart", after=HOUR).deadline == now + HOUR
    assert manual.reschedule("cart", at=now + 2 * HOUR).deadline == manual.get("cart").deadline
    with pytest.raises(AlreadyExists):
        manual.schedule("carts", after=1, id="cart")
    kept = manual.schedule("carts", after=1, id="cart", if_exists="KEEP")
    assert (kept.outcome, kept.deadline) == ("kept", now + 2 * HOUR)

    assert manual.cancel("cart") is CancelOutcome.CANCELLED
    assert manual.cancel("cart").name == "NOT_FOUND"
    with pytest.raises(NotFound):
        manual.reschedule("cart", after=1)
    with pytest.raises(NotFound):
        manual.get("cart")


def test_a_delay_is_rounded_up(manual):
    now = manual.advance_clock(0)
    assert manual.schedule("c", after=1e-7).deadline == now + timedelta(microseconds=1)


def test_a_series_keeps_its_options(manual):
    now = manual.advance_clock(0)
    retry = RetryPolicy(3, timedelta(seconds=2), timedelta(seconds=9))
    options = {"jitter": timedelta(seconds=1), "until": now + 9 * HOUR, "max_runs": 5}
    options |= {"every": HOUR, "max_concurrent": 2, "catch_up": True, "retry": retry}
    timer = manual.schedule("tick", **options)
    assert timer.deadline == now + HOUR
    assert options.items() <= manual.get(timer.id)._asdict().items()


def test_the_two_instants_of_a_repeated_hour_stay_apart(timers):
    first = datetime(2090, 10, 29, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    ids = [timers.schedule("c", every=HOUR, until=first.replace(fold=n)).id for n in (0, 1)]
    assert timers.get(ids[1]).until - timers.get(ids[0]).until == HOUR


def test_preview_is_a_list_of_deadlines(timers):
    start = datetime(2027, 6, 1, tzinfo=UTC)
    runs = timers.preview(cron="0 9 * * MON", timezone="Europe/Berlin", start=start, count=2)
    assert runs == [datetime(2027, 6, day, 7, tzinfo=UTC) for day in (7, 14)]
    assert "Monday" in runs.description


BAD = [
    ({}, "after, at"),
    ({"after": 1, "at": datetime.now(UTC)}, "not both"),
    ({"at": datetime.now(UTC).replace(tzinfo=None)}, "naive"),
    ({"at": 17}, "at must be a datetime"),
    ({"after": "5s"}, "after must be seconds"),
    ({"after": float("nan")}, "after must be finite"),
    ({"after": 1e30}, "100 years"),
    ({"after": timedelta.max}, "100 years"),
    ({"at": datetime(9999, 12, 31, tzinfo=UTC)}, "100 years"),
    ({"after": 1, "id": 42}, "id must be text"),
    ({"after": 1, "id": "\ud800"}, "Unicode"),
    ({"after": 1, "id": "é" * 200}, "255"),
    ({"after": 1, "payload": object()}, "payload"),
    ({"after": 1, "payload": bytes(300_000)}, "payload"),
    ({"after": 1, "payload": bytes(5_000_000)}, "256 KiB"),
    ({"after": 1, "headers": {"a": "x" * 5_000_000}}, "8 KiB"),
    ({"after": 1, "headers": {"a": 1}}, "headers"),
    ({"after": 1, "headers": {"a": ["b"]}}, "headers"),
    ({"after": 1, "if_exists": "update"}, "fail, replace, keep"),
    ({"after": 1, "retry": 3}, "retry"),
    ({"after": 1, "delay": 3}, "delay is not an option"),
    ({"every": 1, "max_runs": -1}, "max_runs"),
    ({"cron": "soon"}, "cron"),
]


def test_bad_input_names_its_cause_and_stores_nothing(timers):
    for options, cause in BAD:
        with pytest.raises(InvalidArgument, match=cause):
            timers.schedule("c", **options)
    with pytest.raises(InvalidArgument, match="Webhook"):
        timers.schedule("http://127.0.0.1/due", after=1)
    assert timers.stats().timers == 0


async def test_a_bad_call_fails_alone_in_its_batch(daemon, namespace):
    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        calls = []
        for options, _ in BAD:
            calls += [timers.schedule("c", **options), timers.schedule("c", after=HOUR)]
        answers = await asyncio.gather(*calls, return_exceptions=True)
        assert all(isinstance(answer, InvalidArgument) for answer in answers[::2])
        assert {timer.id async for timer in timers.list()} == {a.id for a in answers[1::2]}


async def test_concurrent_calls_are_applied_in_order(daemon, namespace):
    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        calls = []
        for n in range(700):
            calls += [timers.schedule(f"c{n % 3}", after=HOUR, id="k"), timers.cancel("k")]
        answers = await asyncio.gather(*calls)
        assert set(answers[1::2]) == {CancelOutcome.CANCELLED}


def test_each_thread_gets_its_own_answers(timers, background):
    def work(thread):
        for n in range(15):
            id = f"{thread}-{n}"
            assert timers.schedule(f"c{thread % 2}", after=HOUR, id=id).id == id
            if n % 3 == 0:
                assert timers.cancel(id) == "cancelled"

    list(background.map(work, range(16)))
    assert timers.stats().timers == 160


def test_schedule_many_names_each_failure_and_stores_the_rest(timers):
    def timer(n):
        if n == 7:
            return NewTimer("c", after="soon", id="bad-delay")
        if n == 1500:
            return NewTimer("no spaces", after=HOUR, id="bad-name")
        return NewTimer(f"c{n // 9 % 2}", after=HOUR, id=None if n % 5 else str(n % 2100))

    with pytest.raises(ScheduleManyError, match=r"3 of 2,102.*bad-delay.*bad-name") as caught:
        timers.schedule_many(map(timer, range(2102)))
    error = pickle.loads(pickle.dumps(caught.value))
    assert [(f.position, f.id, type(f.error)) for f in error.failures] == [
        (7, "bad-delay", InvalidArgument),
        (1500, "bad-name", InvalidArgument),
        (2100, "0", AlreadyExists),
    ]
    stored = {timer.id: timer.deadline for timer in timers.list()}
    assert {timer.id: timer.deadline for timer in error.scheduled} == stored
    assert len(stored) == 2099


def test_large_payloads_are_cut_into_messages_that_fit(timers):
    payload = bytes(256 * 1024)
    stored = timers.schedule_many(NewTimer("c", after=HOUR, payload=payload) for _ in range(20))
    assert timers.get(stored[-1].id).payload == payload
    assert timers.cancel_many(callback="c") == (20, 0)
    assert len(timers.schedule_many([])) == 0


async def test_schedule_many_takes_an_async_iterable(daemon, namespace):
    async def source():
        for n in range(3):
            yield NewTimer("c", after=HOUR, id=str(n))

    async with AsyncClient(daemon.address, namespace=namespace) as timers:
        assert [timer.id for timer in await timers.schedule_many(source())] == ["0", "1", "2"]


def test_listing_pages_and_filters(timers):
    timers.schedule_many(NewTimer(f"c{n % 2}", after=3600 + n, id=f"t{n}") for n in range(10))
    timers.pause("t4")
    odd = timers.list(callback="c1", page_size=2, soonest_first=True)
    assert [timer.id for timer in odd] == ["t1", "t3", "t5", "t7", "t9"]
    assert [timer.id for timer in timers.list(state=TimerState.PAUSED)] == ["t4"]
    timers.resume("t4")
    assert list(timers.list(state="paused")) == []
    assert timers.call("Stats", pb.StatsRequest()).timers == 10


def test_dead_letters_and_history(timers):
    timers.schedule("c", after=HOUR, id="k", payload="text")
    timers.run_now("k")
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    event = next(events)
    event.fail("no such user", permanent=True)
    [letter] = timers.list_dead_letters(callback="c")
    assert (letter.event_id, letter.last_error) == (event.id, "no such user")
    assert timers.history("k").entries[0].outcome.name == "DEAD"

    assert timers.delete_dead_letters(callback="c", event_ids=[]) == 0
    assert timers.retry_dead_letters(event_ids=[event.id]) == 1
    next(events).fail(permanent=True)
    assert timers.delete_dead_letters(all=True) == 1


def test_callbacks_and_secrets(timers, namespace):
    hook = Webhook("http://127.0.0.1:9/hidden", "PUT")
    callback = timers.register_callback("c", hook, headers={"key": "x"}, timeout=5, rate=2)
    assert (callback.method, callback.timeout.seconds, callback.rate) == ("PUT", 5, 2)
    assert [callback.name for callback in timers.list_callbacks()] == ["c"]
    with pytest.raises(FailedPrecondition):
        timers.subscribe("c")
    timers.remove_callback("c")

    old = timers.secret().current
    assert timers.rotate_secret(overlap=HOUR).previous == old
    assert old not in repr(timers.secret())
    assert "hidden" not in repr(NewTimer(hook, after=1))
    assert namespace in timers.namespaces()
    assert timers.cluster().nodes == []


def test_an_export_imports_once(timers, daemon, connect, namespace):
    timers.schedule_many(NewTimer("c", after=HOUR, id=str(n)) for n in range(1100))
    items = [item for item in timers.export() if item.HasField("timer")]
    huge = pb.Item(timer={"definition": {"payload": bytes(5_000_000)}})
    copy = connect(daemon.address, namespace=f"{namespace}-copy")
    first = copy.import_items([*items, huge, pb.Item()])
    assert (first.imported, list(first.errors)) == (1100, [1100, 1101])
    assert copy.import_items(items) == (0, 1100, {})


def test_a_closed_client_refuses_calls(timers):
    timers.schedule("c", after=HOUR)
    timers.close()
    for call in lambda: timers.cancel("k"), timers.stats, lambda: timers.subscribe("c"):
        with pytest.raises(ClientClosed):
            call()


def test_a_dropped_client_closes_itself(daemon, namespace):
    client = Client(daemon.address, namespace=namespace)
    client.schedule("c", after=HOUR)
    connection = client._connection
    del client
    assert until(lambda: connection.closed)


def test_settings_come_from_the_environment(daemon, direct, namespace, monkeypatch):
    monkeypatch.setenv("TIMERD_ADDRESS", f" {daemon.address}, ")
    monkeypatch.setenv("TIMERD_NAMESPACE", namespace)
    with Client() as timers:
        assert direct.get(timers.schedule("c", after=HOUR).id).callback == "c"


def test_mutual_tls_and_tokens(start_daemon, tmp_path):
    ca = trustme.CA()
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    pem = tmp_path / "both.pem"
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    flags = ["--tls-cert", pem, "--tls-key", pem, "--tls-client-ca", tmp_path / "ca.pem"]
    token = "a-token-that-is-long-enough"
    address = start_daemon("--memory", "--token", token, *flags).address
    tls = {"tls_ca": ca.cert_pem.bytes(), "tls_cert": pem, "tls_key": str(pem)}

    with Client(address, token=f"{token}\n", **tls) as timers:
        timers.schedule("c", after=0, id="k")
        with next(timers.subscribe("c")) as event:
            assert event.timer_id == "k"
    with Client(address, token="wrong", **tls) as timers:
        for call in lambda: timers.cancel("k"), timers.stats, lambda: timers.subscribe("c"):
            with pytest.raises(Unauthenticated):
                call()
    for options in {}, {"tls_ca": tls["tls_ca"]}:
        with Client(address, fail_fast=True, **options) as timers, pytest.raises(Unavailable):
            timers.stats()
    with pytest.raises(InvalidArgument, match="cannot read tls_ca"):
        Client(address, tls_ca=tmp_path / "missing.pem")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"max_runs": 0}, "max_runs must not be 0"),
        ({"retry": RetryPolicy(max_attempts=0)}, "max_attempts must not be 0"),
        ({"headers": {"a": 1}}, "headers must be a mapping of text to text"),
    ],
)
def test_an_option_that_would_be_misread_is_refused(timers, options, words):
    with pytest.raises(InvalidArgument, match=words):
        timers.schedule("jobs", every=60, **options)


def test_a_zone_can_be_given_as_an_object(timers):
    timer = timers.schedule("jobs", cron="0 9 * * *", timezone=ZoneInfo("Asia/Tokyo"))
    assert timer.deadline.hour == 0
