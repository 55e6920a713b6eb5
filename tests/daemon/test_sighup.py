"""SIGHUP has the files reread, and never ends the daemon."""

import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from tests.harness import PATIENCE, TIMERD, Daemon, until
from tests.helpers.certificates import Certificates, client_context
from tests.helpers.grpc_calls import Calls
from tests.helpers.http_calls import request


def after(code):
    return [sys.executable, "-c", f"{code}\nfrom timerd.cli import main; main()"]


def test_tokens_and_certificates_are_reread_at_once(start_daemon, tmp_path):
    files, tokens = Certificates(tmp_path), tmp_path / "tokens"
    tokens.write_text("old admin *")
    flags = ["--tokens-file", tokens, "--tls-cert", files.cert, "--tls-key", files.key]
    never_by_itself = after("from timerd import daemon; daemon._BACKGROUND_PAUSE_S = 3600")
    daemon = start_daemon("--memory", *flags, command=never_by_itself)
    tokens.write_text("new admin *")
    files.renew()
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded", flags="--tls-cert --tls-key")
    for token, status in {"old": 401, "new": 200}.items():
        headers, tls = {"Authorization": f"Bearer {token}"}, client_context(files.authority)
        assert request(daemon, "GET", "/metrics", headers=headers, tls=tls).status == status


def test_hangups_end_neither_a_start_nor_a_stop(start_daemon):
    # The first comes while the daemon's modules load, and the last as Python exits.
    hangups = after(
        "import atexit, signal, sys\n"
        "hang_up = lambda: signal.raise_signal(signal.SIGHUP)\n"
        "sys.addaudithook(lambda kind, it: kind == 'import' and it[0] == 'uvloop' and hang_up())\n"
        "atexit.register(hang_up)"
    )
    daemon = start_daemon(command=hangups)
    calls = Calls(daemon)
    calls.schedule("k")
    events = calls.subscribe()
    (event,) = events.take(1)
    daemon.process.terminate()
    daemon.wait_for_log("stopping")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reload_requested")
    assert calls.Ack(receipts=[event.receipt]).stale_receipts == []
    assert daemon.stop(signal.SIGHUP) == 0


def test_timers_fire_after_the_terminal_has_closed():
    daemon = Daemon(None)
    window, terminal = pty.openpty()
    flags = ["--memory", "--listen", daemon.address, "--http", daemon.http_address]
    with subprocess.Popen([*TIMERD, "serve", *flags], stderr=terminal, env=daemon.env) as process:
        try:
            os.close(terminal)
            assert os.read(window, 1)
            os.close(window)
            process.send_signal(signal.SIGHUP)
            calls = Calls(daemon)
            calls.schedule("k")
            events = calls.subscribe()
            calls.Ack(receipts=[events.take(1)[0].receipt])
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
            daemon.close()


def test_a_test_server_ends_with_the_process_that_started_it():
    code = "import timerd.testing as it\nwith it.TimerdServer(): print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as tests:
        tests.stdout.readline()
        (server,) = psutil.Process(tests.pid).children()
        tests.kill()

    def ended():
        with suppress(psutil.NoSuchProcess):
            return server.status() == psutil.STATUS_ZOMBIE
        return True

    try:
        until(ended)
    finally:
        with suppress(psutil.NoSuchProcess):
            server.kill()
