"""Namespaces: their isolation and their names."""

from tests.helpers.grpc_calls import Calls, refusal


def test_namespaces_keep_ids_and_callbacks_apart(daemon, namespace, calls):
    other = Calls(daemon, f"{namespace}.other")
    calls.schedule("k", payload=b"mine")
    other.schedule("k", payload=b"theirs")
    assert [one.subscribe().take(1)[0].payload for one in (calls, other)] == [b"mine", b"theirs"]
    assert {namespace, f"{namespace}.other"} <= set(calls.ListNamespaces().namespaces)


def test_a_namespace_name_has_a_limit(daemon):
    assert Calls(daemon, "n" * 128).Stats().timers == 0
    for name in ("n" * 129, "a b", ""):
        code, message = refusal(Calls(daemon, name).Stats)
        assert (code, "timerd-namespace" in message) == ("INVALID_ARGUMENT", True)
