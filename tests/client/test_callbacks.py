"""Registering callbacks, and their secrets."""

from datetime import timedelta

import pytest

from timerd_client import FailedPrecondition, NewTimer, Webhook

HOUR = timedelta(hours=1)
SECRET = "whsec_" + "A" * 32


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


def test_a_paused_callback_moves_to_a_new_url_and_rotates_its_secret(timers, receiver):
    timers.register_callback("c", f"{receiver.url}/old", secret=SECRET)
    timers.pause(callback="c")
    timers.schedule("c", after=0, payload={"cart": 42})
    timers.register_callback("c", Webhook(f"{receiver.url}/new", "PUT"), headers={"key": "k"})
    rotated = timers.rotate_secret("c", overlap=HOUR)
    assert timers.secret("c") == rotated
    assert [(callback.paused, callback.due) for callback in timers.list_callbacks()] == [(True, 1)]

    timers.resume(callback="c")
    request = receiver.next()
    assert (request.method, request.target, request.body) == ("PUT", "/new", b'{"cart":42}')
    assert (request.headers["key"], request.headers["content-type"]) == ("k", "application/json")
    secrets = SECRET, rotated.current, timers.secret().current
    assert [request.is_signed_with(secret) for secret in secrets] == [True, True, False]
