"""Celery's delayed tasks, with real workers on a real Redis."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from uuid import uuid4

import psutil
import pytest
from celery import Celery, chord, group
from celery.exceptions import ChordError, TaskRevokedError
from kombu import Exchange

from tests.client.celery_rig import Process, Redis, Site
from tests.harness import PATIENCE, clean_env, until
from tests.helpers.docs import blocks
from timerd_client import Client, Unavailable

HOUR = 3600
_databases = itertools.count(1)


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    with closing(Redis(tmp_path_factory.mktemp("redis"))) as redis:
        yield redis


@pytest.fixture(scope="module")
def shared(tmp_path_factory, redis, daemon):
    with closing(Site(tmp_path_factory.mktemp("w"), "shop", redis.url, daemon, "celery")) as site:
        site.worker = site.start_worker("prefork")
        yield site


@pytest.fixture
def site(shared):
    shared.app.set_current()
    return shared


@pytest.fixture
def make_site(tmp_path, redis, daemon):
    """Makes apps with no worker yet, each on a broker of its own."""

    def make(name="shop", broker=None, daemon=daemon, **settings):
        broker = broker or f"{redis.url}/{next(_databases)}"
        site = Site(tmp_path, name, broker, daemon, "celery", **settings)
        return sites.enter_context(closing(site))

    with ExitStack() as sites:
        yield make


def get(result):
    return result.get(timeout=PATIENCE)


def test_a_task_runs_at_its_eta_and_an_undelayed_one_passes_timerd_by(site):
    eta = datetime.now(UTC) + timedelta(seconds=0.5)
    result = site.tasks["describe"].apply_async(eta=eta)
    assert get(result)["eta"] == eta.isoformat()
    assert result.date_done >= eta
    prefix = f"{site.app.timerd_store.callback}/{result.id}/"
    assert until(lambda: site.timers.history(id_prefix=prefix).entries)[0].deadline == eta

    before = site.timers.stats().scheduled
    for options in [{}, {"countdown": 0}, {"countdown": -5}, {"eta": eta}]:
        assert get(site.tasks["add"].apply_async((1, 2), **options)) == 3
    assert site.timers.stats().scheduled == before


@pytest.mark.parametrize("eta", [datetime(2090, 1, 1, 9), "2090-01-01T10:00:00+01:00"])  # noqa: DTZ001
def test_an_eta_is_read_as_celery_reads_it(make_site, eta):
    site = make_site(timezone="Asia/Tokyo")
    [timer] = site.waiting(site.app.send_task("echo", eta=eta))
    assert timer.deadline == datetime(2090, 1, 1, 9, tzinfo=UTC)
    assert site.queued() == 0


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("serializer", ["json", "pickle"])
def test_arguments_arrive_unchanged(site, serializer, compression):
    kwargs = {"id": uuid4(), "at": datetime.now(UTC), "sum": Decimal("1.10"), "text": "é\n\0"}
    args = (b"\xff\n", Fraction(1, 3)) if serializer == "pickle" else (b"\xff\n",)
    result = site.tasks["echo"].apply_async(
        args, kwargs, countdown=HOUR, serializer=serializer, compression=compression
    )
    assert get(site.release(result)) == (args, kwargs)


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_queue_that_the_worker_lacks_gets_its_message_still_pickled(site, tmp_path):
    argument = Tripwire(str(tmp_path / "unpickled"))
    options = {"countdown": HOUR, "serializer": "pickle", "queue": "elsewhere"}
    site.release(site.tasks["echo"].apply_async([argument], **options))
    assert site.queued("elsewhere") == 1
    assert not os.path.exists(argument.path)


@pytest.mark.parametrize(
    "route",
    [
        {"queue": "mail"},
        {"exchange": Exchange("topics"), "exchange_type": "topic", "routing_key": "mail.eu"},
    ],
)
def test_routes_priorities_and_headers_are_those_of_an_undelayed_task(site, route):
    headers = {"tenant": uuid4(), "tags": ["a", 1]}
    if "queue" in route:
        route = {**route, "exchange_type": "direct"}
    send = site.tasks["describe"].signature(priority=6, headers=headers, **route).apply_async
    delayed = get(site.release(send(countdown=HOUR)))
    assert delayed | {"eta": None} == get(send())
    assert (delayed["priority"], delayed["headers"]["tenant"]) == (6, headers["tenant"])


def test_retries_wait_in_timerd(site):
    assert get(site.release(site.release(site.tasks["retries"].delay()))) == 2


def test_expires_counts_from_the_call(site):
    add = site.tasks["add"].s(1, 2).set(countdown=HOUR)
    assert get(site.release(add.apply_async(expires=2 * HOUR))) == 3
    with pytest.raises(TaskRevokedError):
        get(site.release(add.apply_async(expires=1e-6)))


def test_chains_groups_chords_and_links(site):
    add, total = site.tasks["add"], site.tasks["total"]
    chained = (add.s(1, 2).set(countdown=HOUR) | add.s(3).set(countdown=HOUR))()
    site.release(chained.parent)
    assert get(site.release(chained)) == 6

    members = [add.s(n, n).set(countdown=HOUR) for n in (1, 2)]
    grouped = group(members)()
    assert [get(site.release(each)) for each in grouped.results] == [2, 4]

    summed = chord([add.s(n, n).set(countdown=HOUR) for n in (1, 2)])(total.s().set(countdown=HOUR))
    for each in summed.parent.results:
        site.release(each)
    assert get(site.release(summed)) == 6

    link = add.s(10).set(countdown=HOUR)
    linked = link.freeze()
    site.release(add.apply_async((1, 2), countdown=HOUR, link=link))
    assert get(site.release(linked)) == 13


def test_a_revoked_member_fails_its_chord(site):
    add = site.tasks["add"]
    summed = chord([add.s(1, 1), add.s(2, 2).set(countdown=HOUR)])(site.tasks["total"].s())
    summed.parent.results[1].revoke()
    until(summed.ready)
    assert isinstance(summed.result, ChordError)


@pytest.mark.parametrize("task_id", ["order 7/é", "x" * 300])
def test_a_revoke_takes_every_message_with_its_id_and_no_other(make_site, task_id):
    site = make_site()
    for id in [task_id, task_id, f"{task_id}/1"]:
        site.tasks["echo"].apply_async(countdown=HOUR, task_id=id)
    site.app.control.revoke(task_id)
    timers = site.timers.list(callback=site.app.timerd_store.callback)
    assert [timer.header_names for timer in timers] == [["celery-revoked"]] * 2 + [[]]


def test_the_worker_stores_the_revoke_of_a_program_without_timerd(site, redis):
    result = site.tasks["echo"].apply_async(countdown=HOUR)
    with Celery(broker=redis.url, set_as_current=False) as monitor:
        monitor.control.revoke(result.id)
    until(lambda: not site.waiting(result))
    assert result.id in site.app.timerd_store.revoked_ids()


def test_a_task_that_is_sent_after_its_revoke_is_revoked_when_that_runs_out(site):
    site.app.control.revoke("early")
    result = site.tasks["echo"].apply_async(countdown=24 * HOUR, task_id="early")
    assert site.waiting(result)
    site.timers.run_now(f"{site.app.timerd_store.revokes_callback}/early")
    until(lambda: not site.waiting(result))
    assert result.state == "REVOKED"


def test_a_message_that_is_too_large_waits_in_a_worker(site, caplog):
    text = "x" * 300_000
    assert get(site.tasks["echo"].apply_async([text], countdown=0.3)) == ((text,), {})
    assert "waits in a worker instead of timerd: payload" in caplog.text


def has_grpc(process):
    return any("cygrpc" in each.path for each in process.memory_maps())


def test_the_relay_of_a_prefork_worker_is_a_child_that_is_replaced(site):
    worker, pool_pid = psutil.Process(site.worker.process.pid), get(site.tasks["pid"].delay())
    [relay] = [child for child in worker.children() if child.pid != pool_pid]
    assert (has_grpc(worker), has_grpc(relay)) == (False, True)
    relay.kill()
    site.worker.wait_for("the relay ended")
    assert get(site.release(site.tasks["add"].apply_async((1, 2), countdown=HOUR))) == 3


def test_apps_that_differ_in_name_or_broker_keep_their_own_tasks(site, make_site, redis):
    others = [make_site("blog", redis.url), make_site("shop")]
    results = [other.tasks["echo"].apply_async(countdown=HOUR) for other in others]
    for other, result in zip(others, results, strict=True):
        other.timers.reschedule(other.waiting(result)[0].id, after=0)
    respelt = make_site("shop", redis.url.replace("127.0.0.1", "localhost") + "/0")
    assert get(site.release(respelt.tasks["add"].apply_async((1, 2), countdown=HOUR))) == 3
    for other, result in zip(others, results, strict=True):
        assert other.waiting(result)[0].attempts == 0


def test_what_no_worker_of_the_app_would_relay_goes_to_its_broker(make_site):
    site, other = make_site(), make_site(timerd_callback="chosen")
    site.app.send_task("of.another.app", countdown=HOUR)
    with other.app.connection_for_write() as connection:
        site.tasks["echo"].apply_async(countdown=HOUR, connection=connection)
    assert (site.queued(), other.queued()) == (1, 1)
    assert other.waiting(other.app.send_task("of.another.app", countdown=HOUR))


def test_eager_tasks_run_at_once(make_site):
    site = make_site(task_always_eager=True)
    result = site.tasks["retries"].apply_async(countdown=HOUR)
    assert (result.get(), site.waiting(result)) == (2, [])


def test_revokes_and_tasks_survive_restarts_of_the_daemon_and_the_workers(make_site, start_daemon):
    daemon = start_daemon()
    site = make_site(daemon=daemon)
    add = site.tasks["add"].s(1, 2)
    kept, delayed = (add.apply_async(countdown=HOUR) for _ in range(2))
    queued = add.delay()
    delayed.revoke()
    site.app.control.revoke([queued.id])
    daemon.restart()
    worker = site.start_worker("threads")
    for result in delayed, queued:
        with pytest.raises(TaskRevokedError):
            get(result)

    daemon.kill()
    site.app.conf.timerd_options["timeout"] = 0.2
    vars(site.app.timerd_store).pop("client").close()
    assert get(add.apply_async(countdown=0.3)) == 3
    with pytest.raises(Unavailable):
        site.app.control.revoke("unheard")
    daemon.start()
    assert get(site.release(kept)) == 3
    until(lambda: list(site.timers.list(id_prefix=f"{site.app.timerd_store.callback}.revoked/un")))
    assert worker.stop() == 0


def test_tasks_outlast_a_broker_that_is_down_and_a_worker_that_dies_mid_relay(make_site, tmp_path):
    def send_due_task():
        result = site.tasks["add"].apply_async((1, 2), countdown=HOUR)
        site.timers.reschedule(site.waiting(result)[0].id, after=0)
        return result

    with closing(Redis(tmp_path)) as redis:
        site = make_site(broker=redis.url, task_ignore_result=True)
        worker = site.start_worker("solo")
        redis.process.send_signal(signal.SIGSTOP)
        first = send_due_task()
        until(lambda: site.waiting(first)[0].state.name == "IN_FLIGHT")
        worker.close()
        redis.close()
        second = send_due_task()
        worker.start().wait_for("which stays in timerd")
        redis.start()
        worker.wait_for(f"[{first.id}] succeeded").wait_for(f"[{second.id}] succeeded")


def test_the_manual(tmp_path, redis, daemon, namespace):
    app, program, settings = blocks("docs/celery.md", "python")
    broker = f"{redis.url}/{next(_databases)}"
    (tmp_path / "shop.py").write_text(app.replace("redis://localhost", broker))
    env = {"TIMERD_ADDRESS": daemon.address, "TIMERD_NAMESPACE": namespace}
    [command] = blocks("docs/celery.md", "sh")[0].splitlines()[-1:]
    command = [sys.executable, "-m", *command.split(), "-c", "1", "--without-mingle"]
    with closing(Process(tmp_path / "log", command, tmp_path, **env)) as worker:
        no_grpc = "import sys, shop; shop.app.finalize(); assert 'grpc' not in sys.modules\n"
        run = [sys.executable, "-c", no_grpc + program + "from shop import app\n" + settings]
        done = subprocess.run(
            run, cwd=tmp_path, env=clean_env(**env), capture_output=True, timeout=PATIENCE
        )
        assert (done.stdout, done.stderr) == (b"cart 42 expired\n", b"")
        children = psutil.Process(worker.process.pid).children()
        assert worker.stop() == 0
        assert not any(child.is_running() for child in children)
    with Client(daemon.address, namespace=namespace) as timers:
        assert timers.stats().scheduled >= 2
