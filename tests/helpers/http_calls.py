"""HTTP requests to a test's daemon, with full control of the headers."""

import http.client
import json
from contextlib import closing
from typing import NamedTuple

from tests.harness import PATIENCE


class Reply(NamedTuple):
    """An HTTP response, read whole."""

    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def refusal(self):
        return self.status, self.json["code"]


def request(daemon, method, path, body=None, headers=(), tls=None):
    if tls:
        connection = http.client.HTTPSConnection(daemon.http_address, timeout=PATIENCE, context=tls)
    else:
        connection = http.client.HTTPConnection(daemon.http_address, timeout=PATIENCE)
    with closing(connection):
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode())


class Api:
    """`api("Get", id="a")` gives the JSON of a call that must succeed; `api.post` any Reply."""

    def __init__(self, daemon, namespace, token=None):
        self.daemon = daemon
        self.namespace = namespace
        self.headers = {"Content-Type": "application/json", "timerd-namespace": namespace}
        if token:
            self.headers["Authorization"] = f"Bearer {token}"

    def __call__(self, rpc, **fields):
        reply = self.post(rpc, fields)
        assert reply.status == 200, reply.text
        return reply.json

    def post(self, rpc, body=b"", headers=()):
        body = json.dumps(body) if isinstance(body, dict) else body
        return request(self.daemon, "POST", f"/v1/{rpc}", body, self.headers | dict(headers))

    def timer_ids(self):
        return {timer["id"] for timer in self("List", pageSize=1000)["timers"]}
