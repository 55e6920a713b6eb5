"""The Django app, in a real project that is run through manage.py."""

import json
import subprocess
import sys
from contextlib import ExitStack

import django
import pytest
import sqlalchemy as sa

from tests.harness import PATIENCE, clean_env, until
from tests.helpers.docs import blocks
from tests.outbox.support import drained, on_postgres, on_sqlite, payloads, pending, sql
from timerd_client import Client

API = "django.tasks" if django.VERSION >= (6,) else "django_tasks"
SETTINGS, TASKS, ENQUEUE, TIMERS, RETRY, IN_TESTS = blocks("docs/django.md", "python")
MORE_TASKS = f"""
import sys
from django.db import connection
from {API}.signals import task_finished
from timerd_client import GiveUp, Retry

@task(takes_context=True)
def flaky(context, *args, **kwargs):
    connection.cursor().execute("SELECT 1")
    if context.attempt == 1:
        raise Retry(after=0)
    print(context.attempt, context.task_result.task.queue_name, args, kwargs)
    raise GiveUp("enough")

def print(*words):  # in one write, as tasks run in threads
    sys.stdout.write(" ".join(map(str, words)) + "\\n")

def undeclared():
    print("ran an undeclared function")

def report(task_result, **_):
    if task_result.errors:
        print(task_result.status, task_result.errors[0].exception_class.__name__)

task_finished.connect(report)
"""


class Project:
    def __init__(self, folder, url, env, cleanup):
        self.folder, self.cleanup = folder, cleanup
        self.how = {"cwd": folder, "env": clean_env(PYTHONUNBUFFERED="1", **env), "text": True}
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        start = [sys.executable, "-m", "django", "startproject", "site_", folder]
        subprocess.run(start, check=True, timeout=PATIENCE)
        database = {
            "ENGINE": "django.db.backends." + url.get_backend_name().replace("sqlite", "sqlite3"),
            "NAME": url.database,
        }
        if url.host:
            database |= {
                "USER": url.username,
                "PASSWORD": url.password,
                "HOST": url.host,
                "PORT": url.port,
            }
        self.configure(f"DATABASES = {{'default': {database}}}\nINSTALLED_APPS = ['shop']")
        self.configure("ROOT_URLCONF = None\n" + SETTINGS)
        (folder / "shop").mkdir()
        (folder / "shop/__init__.py").touch()
        (folder / "shop/tasks.py").write_text(TASKS.replace("django.tasks", API) + MORE_TASKS)

    def configure(self, lines):
        with (self.folder / "site_/settings.py").open("a") as settings:
            print(lines, file=settings)

    def run(self, *words, fails=False):
        command = [sys.executable, "manage.py", *words]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE, **self.how)
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    def shell(self, code):
        return self.run("shell", "-v0", "-c", code)

    def start(self, *words):
        command = [sys.executable, "manage.py", *words]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, **self.how)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process


@pytest.fixture
def project(url, tmp_path, daemon, namespace):
    env = {"TIMERD_ADDRESS": daemon.address, "TIMERD_NAMESPACE": namespace}
    with ExitStack() as cleanup:
        yield Project(tmp_path, url, env, cleanup)


def test_the_examples_of_the_manual(project, start_daemon):
    daemon = start_daemon("--memory", "--manual-clock")
    project.configure(f"TIMERD['ADDRESS'] = {daemon.address!r}; TIMERD['NAMESPACE'] = 'shop'")
    migrate, *services = (
        line.split()[2:] for line in blocks("docs/django.md", "sh")[0].splitlines()
    )
    project.run(*migrate)
    relay, worker = (project.start(*words) for words in services)
    rolled_back = """
with transaction.atomic():
    send_receipt.enqueue(8)
    timers.cancel("order-7")
    transaction.set_rollback(True)
timers.reschedule("missing", after=1)
"""
    project.shell(ENQUEUE + ENQUEUE + TIMERS + rolled_back)
    drained(project.engine)
    assert project.shell(RETRY).startswith("reschedule missing NOT_FOUND: ")
    with Client(daemon.address, namespace="shop") as client:
        client.advance_clock(86_400)
        assert [worker.stdout.readline() for _ in range(2)] == ["receipt for order 7\n"] * 2
        until(lambda: client.stats().timers == 2)
        client.advance_clock(3 * 86_400)
        assert worker.stdout.readline() == "review of order 7, attempt 1\n"
        for process in relay, worker:
            process.terminate()
            assert process.wait(PATIENCE) == 0
        assert worker.stdout.read() == ""
        assert payloads(client) == {"order-7": '{"order":7}'}


@on_sqlite
def test_queues_retries_and_functions_that_are_not_tasks(project, client, namespace):
    project.configure(f"TASKS['default']['OPTIONS'] = {{'NAMESPACE': '{namespace}-tasks'}}")
    project.configure("USE_TZ = False")
    (project.folder / "outside.py").write_text("print('imported a module outside the project')")
    client = client.in_namespace(f"{namespace}-tasks")
    project.run("migrate")
    project.start("timerd_relay")
    worker = project.start("timerd_worker", "--queue", "emails, ")
    project.shell("""
import asyncio, datetime, pytest
from shop import tasks
result = tasks.flaky.enqueue("for a queue that has no worker")
with pytest.raises(NotImplementedError):
    result.refresh()
with pytest.raises(Exception, match="priority"):
    tasks.flaky.using(priority=1)
with pytest.raises(TypeError):
    tasks.flaky.enqueue(object())
with pytest.raises(ValueError, match="could not find"):
    tasks.task(tasks.undeclared).enqueue()
flaky = tasks.flaky.using(queue_name="emails", run_after=datetime.datetime.now())
asyncio.run(flaky.aenqueue("é", n=[1]))
""")
    assert [worker.stdout.readline() for _ in range(3)] == [
        "FAILED Retry\n",
        "2 emails ('é',) {'n': [1]}\n",
        "FAILED GiveUp\n",
    ]
    [timer] = client.list(callback="django.default")
    call = json.loads(timer.payload) | {"args": []}
    client.register_callback("django.emails", retry={"max_attempts": 1})
    names = ["undeclared", "flaky.func", "flaky.call"]
    others = [("builtins", "print"), ("outside", "x"), *(("shop.tasks", name) for name in names)]
    for module, name in others:
        client.schedule("django.emails", after=0, payload=call | {"module": module, "name": name})
    client.schedule("django.emails", after=0, payload="no JSON")
    until(lambda: client.stats().dead_letters == 7)
    errors = [letter.last_error for letter in client.list_dead_letters()]
    assert sum("is not a task" in error for error in errors) == 5
    worker.terminate()
    assert worker.stdout.read() == ""


@on_postgres
def test_the_migration_keeps_commit_order_and_can_be_undone(project, client):
    project.configure("DATABASES['other'] = dict(DATABASES['default'])")
    project.run("migrate")
    project.shell("""
from django.core.management import call_command
from django.db import transaction
from timerd_client.django import schedule
call_command("makemigrations", "--check", "--dry-run")
call_command("migrate", "timerd", "zero")
call_command("migrate")
with transaction.atomic():
    for using in "default", "other":
        schedule("jobs", after=3600, id="timer", payload=using, if_exists="replace", using=using)
""")
    assert pending(project.engine) == ["timer", "timer"]
    project.start("timerd_relay", "--database", "other")
    drained(project.engine)
    assert payloads(client) == {"timer": "default"}

    end = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    assert sql(project.engine, f"{end} WHERE usename = user AND pid != pg_backend_pid()")
    project.shell("from timerd_client.django import cancel; cancel('timer')")
    until(lambda: not payloads(client))


@on_sqlite
def test_the_manual_on_tests_within_a_transaction(project):
    setup = """
import django, pytest
django.setup()
from django.db import connection, transaction

@pytest.fixture(autouse=True)
def in_a_transaction():
    call_command("migrate")
    with transaction.atomic():
        yield
        connection.cursor().execute("SELECT 1")
"""
    (project.folder / "test_shop.py").write_text(setup + IN_TESTS.replace("django.tasks", API))
    project.how["env"] |= {
        "DJANGO_SETTINGS_MODULE": "site_.settings",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-s", "-p", "timerd.testing", "test_shop.py"]
    assert "receipt for order 7" in subprocess.check_output(
        command, timeout=PATIENCE, **project.how
    )


@on_sqlite
def test_the_commands_name_what_is_wrong(project):
    assert "has migrate been run?" in project.run("timerd_relay", fails=True)
    assert "no queue 'email'" in project.run("timerd_worker", "--queue", "email", fails=True)
    project.configure("TIMERD = {'ADRESS': 'x'}")
    assert "'adress'" in project.run("timerd_worker", fails=True)
