"""The client and the commands behind a real nginx."""

import subprocess

import pytest

from tests.client.nginx import AS_IT_COMES, Nginx
from tests.harness import PATIENCE, TIMERD, clean_env, until
from tests.helpers.docs import blocks
from timerd_client import NewTimer, ResourceExhausted, Unauthenticated
from timerd_client.v1 import timers_pb2 as pb


@pytest.fixture
def start_nginx(tmp_path, daemon):
    started = []

    def start(settings="", server=AS_IT_COMES, daemon=daemon):
        started.append(Nginx(tmp_path, settings + server, daemon))
        return started[-1]

    yield start
    for nginx in started:
        nginx.close()


def timers_of(count, size, **options):
    return (NewTimer("c", after=3600, payload=bytes(size), **options) for _ in range(count))


def test_any_amount_passes_the_limit_on_a_body(start_nginx, connect, namespace):
    nginx = start_nginx()
    timers = connect(nginx.address)
    assert len(timers.schedule_many(timers_of(1000, 5000))) == 1000
    timers.schedule_many(timers_of(10, 256 * 1024, headers={"a": "x" * 8000}))
    for _ in range(10):
        timers.schedule("c", after=3600, payload=bytes(256 * 1024))
    timers.schedule_many(
        NewTimer("c", after=3600, id=f"{n}{'🕐' * 62}", payload=bytes(430)) for n in range(2000)
    )
    assert timers.stats().timers == 3020
    assert nginx.log.count("too large") == 1

    copy = connect(nginx.address, namespace=f"{namespace}-copy")
    items = [item for item in timers.export() if item.HasField("timer")]
    assert copy.import_items(items) == (3020, 0, {})


def test_answers_to_events_pass_it_too(start_nginx, connect):
    timers = connect(start_nginx().address)
    timers.schedule_many(NewTimer("c", after=0) for _ in range(20))
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    for event in [next(events) for _ in range(20)]:
        event.again(after=3600, payload=bytes(200_000))
    until(lambda: timers.stats().in_flight == 0)
    assert [timer.payload_size for timer in timers.list(omit_payloads=True)] == [200_000] * 20


def test_the_commands_export_and_import_any_amount(start_nginx, direct, namespace, tmp_path):
    direct.schedule_many(timers_of(600, 5000))
    direct.schedule_many(timers_of(6, 256 * 1024))
    env, file = clean_env(TIMERD_ADDRESS=start_nginx().address), tmp_path / "export.jsonl"
    with file.open("wb") as out:
        subprocess.run(
            [*TIMERD, "export", "--namespace", namespace], env=env, stdout=out, check=True
        )
    assert direct.cancel_many(callback="c").cancelled == 606
    subprocess.run([*TIMERD, "import", file], env=env, check=True)
    assert direct.stats().timers == 606


def test_one_call_over_the_limit_names_the_setting(start_nginx, connect):
    request = pb.BatchRequest(operations=[{"cancel": {"id": "x" * 250}}] * 5000)
    with pytest.raises(ResourceExhausted, match="client_max_body_size"):
        connect(start_nginx().address).call("Batch", request)


def test_the_settings_of_the_manual(start_nginx, connect):
    nginx = start_nginx(server=blocks("docs/proxy.md", "nginx")[0])
    timers = connect(nginx.address)
    timers.schedule_many(timers_of(1000, 5000))
    request = pb.BatchRequest(operations=[{"cancel": {"id": "x" * 250}}] * 5000)
    assert len(timers.call("Batch", request).results) == 5000
    assert "[error]" not in nginx.log


def test_a_subscription_outlives_reloads_and_retired_connections(start_nginx, connect):
    nginx = start_nginx("keepalive_requests 3;")
    timers = connect(nginx.address)
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    stream_id = events.id
    for n in range(8):
        if n == 4:
            nginx.reload()
        timers.schedule("c", after=0, id=str(n))
        assert sum(item.HasField("timer") for item in timers.export()) == 1
        with next(events) as event:
            assert (event.timer_id, event.attempt) == (str(n), 1)
    assert events.id == stream_id
    events.close()
    until(lambda: timers.stats().subscribers == 0)


def test_streams_that_time_out_are_replaced(start_nginx, connect):
    nginx = start_nginx("grpc_read_timeout 300ms; client_body_timeout 300ms;")
    timers = connect(nginx.address)
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    timers.cancel("opens the stream")
    until(lambda: nginx.log.count("timed out") >= 2)
    timers.schedule("c", after=0, id="k")
    assert next(events).timer_id == "k"


def test_a_restart_and_a_wrong_token(start_nginx, start_daemon, connect, background):
    token = "a-token-that-is-long-enough"
    daemon = start_daemon("--token", token)
    address = start_nginx(daemon=daemon).address
    stranger = connect(address, token="wrong")
    for call in stranger.cancel, stranger.get, stranger.subscribe:
        with pytest.raises(Unauthenticated):
            call("k")
    timers = connect(address, token=token)
    events = timers.subscribe("c", idle_timeout=PATIENCE)
    timers.cancel("opens the stream")
    daemon.kill()
    meanwhile = background.submit(timers.schedule, "c", after=0, id="k")
    daemon.start()
    assert meanwhile.result(PATIENCE).outcome == "created"
    assert next(events).timer_id == "k"
