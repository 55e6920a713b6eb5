"""The options that all client commands share, and the `Connection` that they make."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import click
from google.protobuf.message import Message

import timerd_client
from timerd.cli import output
from timerd.cli.parsing.click_types import DURATION, NAME, PEM
from timerd.cli.proto_json import Record, to_datetime
from timerd_client.v1 import timers_pb2 as pb

PAGE_SIZE = 1000


def _option(*names: str, **how: Any) -> click.Option:
    variable = "TIMERD_" + names[0].removeprefix("--").replace("-", "_").upper()
    return click.Option(names, envvar=variable, **how)


CONNECTION_OPTIONS = [
    _option("--address", type=NAME, metavar="HOST:PORT", help="Default 127.0.0.1:50051."),
    _option("--namespace", "-n", type=NAME, help="Default 'default'."),
    _option("--token", help="The access token. Safer in TIMERD_TOKEN."),
    _option("--tls", is_flag=True, help="Use TLS. The next three imply it."),
    _option("--tls-ca", **PEM, help="Trust this certificate authority."),
    _option(
        "--tls-client-cert", "tls_cert", **PEM, help="The certificate to show, for mutual TLS."
    ),
    _option("--tls-client-key", "tls_key", **PEM, help="That certificate's key."),
    _option("--rpc-timeout", type=DURATION, help="For each call, with its resends. Default 30s."),
    _option("--json", "as_json", is_flag=True, help="Print JSON lines."),
]


@contextmanager
def background_thread() -> Iterator[Executor]:
    """A thread for calls that overlap other work. Ctrl-C does not wait for it."""
    thread = ThreadPoolExecutor(1)
    try:
        yield thread
    finally:
        thread.shutdown(wait=False, cancel_futures=True)


class Connection:
    """A command's way to the daemon, and its choice between text and JSON for the results."""

    def __init__(self, values: dict[str, Any]) -> None:
        """Takes those of `CONNECTION_OPTIONS` out of a command's `values`."""
        # gRPC's own log lines would only repeat, at length, what the error says.
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
        self._options = {str(it.name): values.pop(str(it.name)) for it in CONNECTION_OPTIONS}
        self.namespace: str | None = self._options.pop("namespace")
        self.as_json: bool = self._options.pop("as_json")
        self._timeout: timedelta | None = self._options.pop("rpc_timeout")
        self._client: timerd_client.Client | None = None

    def client(self, namespace: str | None = None) -> "timerd_client.Client":
        """The client in a namespace, by default that of --namespace. All share one connection."""
        if self._client is None:
            if (self._options["tls_cert"] is None) != (self._options["tls_key"] is None):
                raise click.UsageError("Give --tls-client-cert and --tls-client-key together.")
            self._client = timerd_client.Client(
                namespace=self.namespace,
                timeout=self._timeout,
                fail_fast=self._timeout is None,
                **self._options,
            )
        return self._client.in_namespace(namespace) if namespace else self._client

    def close(self) -> None:
        if self._client:
            self._client.close()

    def call(self, rpc: str, request: Message, namespace: str | None = None) -> Any:
        """Makes a call through the client, which resends it if need be."""
        return self.client(namespace).call(rpc, request)

    def pages(self, rpc: str, request: Any, name: str, *, ahead: bool = False) -> Iterator[Any]:
        """The messages in the field `name` of every page.

        The client's own listings give named tuples, while --json prints the API's messages. With
        `ahead`, the daemon makes the next page while this one is being printed.
        """
        page = self.call(rpc, request)
        with background_thread() as fetcher:
            while page.next_page_token:
                request.page_token = page.next_page_token
                coming = fetcher.submit(self.call, rpc, request) if ahead else None
                yield from getattr(page, name)[:]
                page = coming.result() if coming else self.call(rpc, request)
        yield from getattr(page, name)[:]

    def now(self) -> datetime:
        """The daemon's clock, which is the one that deadlines go by."""
        return to_datetime(self.call("Stats", pb.StatsRequest()).now)

    def show(self, record: Record, sentence: str) -> None:
        """Prints one result: `record` with --json, or else `sentence`."""
        if self.as_json:
            output.print_json([record])
        else:
            output.print_text(sentence)

    def show_all(self, records: Iterable[Record], columns: output.Columns, if_empty: str) -> None:
        if self.as_json:
            output.print_json(records)
        elif not output.print_table(columns, records):
            output.print_note(if_empty)
