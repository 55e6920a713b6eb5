"""What a client command is handed: the way to the daemon, and whether to print JSON."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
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


@contextmanager
def one_thread() -> Iterator[Executor]:
    """For calls that overlap other work. Ctrl-C does not wait for a daemon that is slow."""
    thread = ThreadPoolExecutor(1)
    try:
        yield thread
    finally:
        thread.shutdown(wait=False, cancel_futures=True)


@dataclass
class Connection:
    address: str | None
    namespace: str | None
    token: str | None = field(repr=False)
    tls: bool
    tls_ca: str | None
    tls_client_cert: str | None
    tls_client_key: str | None
    rpc_timeout: timedelta | None
    as_json: bool
    _open: "tuple[str | None, timerd_client.Client] | None" = None

    def client(self, namespace: str | None = None) -> "timerd_client.Client":
        """Only the latest stays open, as an export can go through thousands of namespaces."""
        namespace = namespace or self.namespace
        if self._open is None or self._open[0] != namespace:
            if (self.tls_client_cert is None) != (self.tls_client_key is None):
                raise click.UsageError("Give --tls-client-cert and --tls-client-key together.")
            self.close()
            client = timerd_client.Client(
                self.address,
                token=self.token,
                namespace=namespace,
                timeout=self.rpc_timeout,
                fail_fast=self.rpc_timeout is None,
                tls=self.tls,
                tls_ca=self.tls_ca,
                tls_cert=self.tls_client_cert,
                tls_key=self.tls_client_key,
            )
            self._open = namespace, client
        return self._open[1]

    def close(self) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def call(self, rpc: str, request: Message, namespace: str | None = None) -> Any:
        return self.client(namespace).call(rpc, request)

    def pages(self, rpc: str, request: Any, name: str, *, ahead: bool = False) -> Iterator[Any]:
        """The messages in the field `name` of every page.

        The client's own listings give named tuples, while --json prints the API's messages. With
        `ahead`, the daemon makes the next page while this one is being printed.
        """
        page = self.call(rpc, request)
        with one_thread() as fetcher:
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
        if self.as_json:
            output.print_json([record])
        else:
            output.say(sentence)

    def show_all(
        self,
        records: Iterable[Record],
        columns: output.Columns,
        none: str,
    ) -> None:
        if self.as_json:
            output.print_json(records)
        elif not output.print_table(columns, records):
            output.remark(none)


def _setting(*names: str, **how: Any) -> click.Option:
    variable = "TIMERD_" + names[0].removeprefix("--").replace("-", "_").upper()
    return click.Option(names, envvar=variable, **how)


CONNECTION_OPTIONS = [
    _setting("--address", type=NAME, metavar="HOST:PORT", help="Default 127.0.0.1:50051."),
    _setting("--namespace", "-n", type=NAME, help="Default 'default'."),
    _setting("--token", help="The access token. Safer in TIMERD_TOKEN."),
    _setting("--tls", is_flag=True, help="Use TLS. The next three imply it."),
    _setting("--tls-ca", **PEM, help="Trust this certificate authority."),
    _setting("--tls-client-cert", **PEM, help="The certificate to show, for mutual TLS."),
    _setting("--tls-client-key", **PEM, help="That certificate's key."),
    _setting("--rpc-timeout", type=DURATION, help="For each call, with its resends. Default 30s."),
    _setting("--json", "as_json", is_flag=True, help="Print JSON lines."),
]


def take_connection(values: dict[str, Any]) -> Connection:
    # gRPC's own log lines would only repeat, at length, what the error says.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    return Connection(**{str(it.name): values.pop(str(it.name)) for it in CONNECTION_OPTIONS})
