"""Subscribers that stop responding without closing their connection."""

import signal
import subprocess
from contextlib import ExitStack, closing

from tests.harness import TIMERD, Daemon, clean_env, until
from tests.helpers.grpc_calls import Calls
from tests.helpers.instrumented import instrumented
from tests.helpers.proxy import Proxy

QUICK_PINGS = {
    "timerd.api.transport.grpc_server:_OPTIONS": {
        "grpc.keepalive_time_ms": 200,
        "grpc.keepalive_timeout_ms": 1_500,
        "grpc.http2.ping_timeout_ms": 1_500,
    }
}


def test_the_events_of_a_frozen_subscriber_and_a_half_open_one_go_to_another(start_daemon):
    daemon = start_daemon("--memory", command=instrumented(QUICK_PINGS))
    calls = Calls(daemon)
    command = [*TIMERD, "subscribe", "frozen", "--address", daemon.address]
    with ExitStack() as stack:
        worker = stack.enter_context(subprocess.Popen(command, env=clean_env()))
        stack.callback(worker.kill)
        proxy, far_side = stack.enter_context(closing(Proxy(daemon.address))), Daemon(None)
        far_side.address = proxy.address
        stack.callback(far_side.close)
        half_open = Calls(far_side).subscribe("half-open", auto_extend=True)
        until(lambda: calls.Stats().subscribers == 2)
        worker.send_signal(signal.SIGSTOP)
        proxy.freeze()
        for name in ("frozen", "half-open"):
            calls.schedule(name, callback=name)
        events = calls.subscribe("frozen", "half-open")
        assert {event.timer_id for event in events.take(2)} == {"frozen", "half-open"}
        assert calls.Stats().outcomes["disconnected"] == 2
        half_open.stream.cancel()
