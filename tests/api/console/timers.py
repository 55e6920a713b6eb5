"""Puts timers and dead letters in a namespace, for the console to show."""

import base64

from tests.harness import seconds
from timerd_client.v1 import timers_pb2 as pb


def schedule(api, *ids, callback="carts", delay="3600s", payload=b"", **fields):
    shared = {"callback": callback, "delay": delay, "payload": base64.b64encode(payload).decode()}
    reply = api("Batch", operations=[{"schedule": {"id": id, **shared, **fields}} for id in ids])
    assert all("schedule" in result for result in reply["results"]), reply


def deliver(api, *ids, payload=b"", key="", labels=None, every=None, **answer):
    """Fires timers, and answers their events with the Ack fields in `answer`."""
    stream = api.daemon.stub().Subscribe(
        pb.SubscribeRequest(callbacks=["jobs"], ack_timeout=seconds(3600)),
        metadata=[
            (name.lower(), value) for name, value in api.headers.items() if name != "Content-Type"
        ],
    )
    fields = {"payload": payload, "key": key, "labels": labels, "every": every}
    schedule(api, *ids, callback="jobs", delay="0s", **fields)
    receipts = []
    while len(receipts) < len(ids):
        receipts += [event.receipt for event in next(stream).events]
    api("Ack", receipts=receipts, **answer)
    stream.cancel()


def make_dead(api, *ids, **fields):
    deliver(api, *ids, **fields, fail={"reason": "no stock", "permanent": True})


def dead_ids(api):
    return sorted(letter["timerId"] for letter in api("ListDeadLetters")["deadLetters"])
