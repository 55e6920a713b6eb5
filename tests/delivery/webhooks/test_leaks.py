"""What a request holds in private reaches the receiver, an export, and nothing else."""

import json
from base64 import b64encode

from tests.harness import seconds
from tests.helpers.grpc_calls import Calls, assert_refused
from tests.helpers.webhook_receiver import hold

PRIVATE = "qz7hush"  # is part of every private value
TOKEN = f"token-{PRIVATE}"
SECRET = f"whsec_{PRIVATE}{'A' * 33}"
PASSWORD = f"me:pass-{PRIVATE}"
CONTENT = {"payload": f'{{"card": "{PRIVATE}"}}'.encode(), "headers": {"x-key": f"key-{PRIVATE}"}}


def private_url(origin):
    return origin.replace("//", f"//{PASSWORD}@") + f"/path-{PRIVATE}?query={PRIVATE}"


def echo(request):
    seen = [request.target, request.body.decode(), *request.headers.values()]
    request.answer(500, json.dumps(seen).encode())


def test_nothing_private_reaches_a_log_a_metric_an_error_or_a_listing(
    start_daemon, start_receiver, closed_port, ca
):
    flags = ["--token", TOKEN, "--webhook-allow", "127.0.0.1", "--log-level", "debug"]
    daemon = start_daemon(*flags)
    timers = Calls(daemon, token=TOKEN)
    echoing = start_receiver(echo)
    origins = [
        echoing.url,
        f"http://127.0.0.1:{closed_port}",
        start_receiver(lambda request: request.write(request.target.encode() + b"\r\n\r\n")).url,
        start_receiver(lambda request: request.hang_up()).url,
        start_receiver(certificate=ca.issue_cert("127.0.0.1")).url,
    ]
    once = {"retry": {"max_attempts": 1}, **CONTENT}
    for origin in origins:
        timers.schedule_to(private_url(origin), **once)
    registered = timers.register(
        "hook",
        private_url(start_receiver(hold).url),
        headers=CONTENT["headers"],
        secret=SECRET,
        timeout=seconds(0.05),
    )
    timers.schedule_to("hook", **once)
    timers.schedule_to(private_url(echoing.url), "waiting", delay=3600, **CONTENT)
    timers.wait_for(dead=len(origins) + 1)

    own_port = private_url(f"http://{daemon.http_address}")
    shown = [
        assert_refused("PERMISSION_DENIED", timers.schedule_to, own_port, delay=1e9),
        assert_refused("INVALID_ARGUMENT", timers.schedule_to, private_url("ftp://127.0.0.1")),
        assert_refused(
            "INVALID_ARGUMENT", timers.schedule_to, "hook", headers={"x": f"{PRIVATE}\n"}
        ),
        assert_refused("INVALID_ARGUMENT", timers.Schedule, callback=own_port, delay=seconds(1e9)),
        assert_refused("INVALID_ARGUMENT", timers.RotateSecret, secret=PRIVATE),
        assert_refused(
            "ALREADY_EXISTS", timers.schedule_to, private_url(echoing.url), "waiting", **CONTENT
        ),
        assert_refused("UNAUTHENTICATED", Calls(timers.stub, token=f"{TOKEN}-2").Stats),
        registered,
        timers.List(omit_payloads=True),
        timers.ListCallbacks(),
        timers.ListDeadLetters(omit_payloads=True),
        timers.History(),
        timers.Stats(),
        daemon.http_get("/metrics", TOKEN),
    ]
    timer = timers.Get(id="waiting").timer
    timer.ClearField("payload")
    exported = str(list(timers.Export()))
    namespace_secret = timers.GetSecret().secret.current
    daemon.stop()

    everything = str([*shown, timer, daemon.logs])
    for private in (PRIVATE, namespace_secret[6:], b64encode(PASSWORD.encode()).decode()):
        assert private not in everything
    assert echoing.url in str(daemon.logs)
    assert SECRET in exported and private_url(echoing.url) in exported
    assert PRIVATE in echoing.next().target
