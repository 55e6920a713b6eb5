"""The pages for operators say what the daemon does."""

import re
import socket
from datetime import timedelta

import click

from tests.deploy import files
from tests.harness import PATIENCE
from tests.helpers.docs import ROOT, blocks
from timerd.cli import main
from timerd_client import Client

OPERATING = "docs/operating.md"
PAGES = [OPERATING, "docs/deploying.md", "docs/migrating.md"]


def serve_options():
    context = click.Context(main)
    serve = main.get_command(context, "serve")
    return {it.opts[0]: it for it in serve.params if not it.hidden}


def test_the_settings_table_has_every_flag_with_its_variable_and_default():
    rows = re.findall(r"^\| `(--\S+)` \| `(\w+)` \| (?:`(\S+)`)?", files.text(OPERATING), re.M)
    options = serve_options()
    assert {flag: variable for flag, variable, _ in rows} == {
        flag: option.envvar for flag, option in options.items()
    }
    for flag, _, default in rows:
        assert not default or default == str(options[flag].default), flag


def test_deployments_use_only_variables_that_exist():
    paths = [*PAGES, "Dockerfile", "docker-compose.yml"]
    paths += [it for it in ROOT.glob("deploy/**/*.*") if it.suffix != ".pyc"]
    used = {name for path in paths for name in re.findall(r"TIMERD_[A-Z_]+", files.text(path))}
    from_kubernetes = {"TIMERD_PORT"}
    assert used - from_kubernetes == {option.envvar for option in serve_options().values()}


def test_the_metrics_table_has_every_metric(daemon):
    documented = re.findall(r"^\| `(timerd_\w+)` \|", files.text(OPERATING), re.M)
    served = re.findall(r"^# TYPE (timerd_\w+)", daemon.http_get("/metrics"), re.M)
    assert sorted(documented) == sorted(served)


def test_the_commands_in_the_runbook_exist():
    commands = re.findall(r"`timerd ([^`]+)`", files.text(OPERATING))
    assert commands
    for line in commands:
        command, context = main, click.Context(main)
        for word in line.split():
            if word.startswith("--"):
                assert any(word in it.opts for it in command.params), line
            elif word.islower():
                command = command.get_command(context, word)
                assert command, line


def test_the_examples_for_migrating_run(daemon, namespace):
    with (
        socket.create_server(("127.0.0.1", 0)) as handler,
        Client(daemon.address, namespace=namespace) as timers,
    ):
        url = f"http://127.0.0.1:{handler.getsockname()[1]}/mail"
        for block in blocks("docs/migrating.md", "python"):
            exec(block, {"timers": timers, "url": url})
        stored = {timer.id: timer for timer in timers.list()}
        timers.cancel_many(callback="mail")
    assert stored.keys() == {"cart-42", "report", "sync", "bill", "welcome-7"}
    assert stored["cart-42"].retry.max_attempts == 4
    assert stored["report"].timezone == "Europe/Berlin"
    assert stored["sync"].every == timedelta(minutes=5)
    assert (stored["bill"].deadline + timedelta(hours=1)).day == 1


def test_a_damaged_store_is_saved_as_the_manual_says(start_daemon):
    first = start_daemon()
    with Client(first.address) as timers:
        for name in ("before", "damaged", "after"):
            timers.schedule("mail", after=3600, id=name, payload=f"payload of {name}")
    assert first.stop() == 0
    store = first.data / "timerd.db"
    store.write_bytes(store.read_bytes().replace(b"payload of damaged", b"payload of DAMAGED"))

    refused = start_daemon(data=first.data, wait=False)
    assert refused.process.wait(PATIENCE) == 1

    saved = start_daemon("--salvage", "--paused", data=first.data)
    assert saved.wait_for_log("salvaged")["rows_lost"] == 1
    with Client(saved.address) as timers:
        assert {timer.id for timer in timers.list()} == {"before", "after"}
    (copy,) = first.data.glob("damaged-*/timerd.db")
    assert b"payload of DAMAGED" in copy.read_bytes()
