"""The constructor of both clients, and their views of other namespaces."""

import copy
import os
from collections.abc import Sequence
from typing import Self

from timerd_client._connection import Connection, Pem, credentials, namespace_name
from timerd_client._session import Session
from timerd_client._subscriber import View
from timerd_client.values import Duration


class BaseClient:
    """What both clients have: a connection, and the session that runs on it."""

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        namespace: str | None = None,
        timeout: Duration | None = None,
        fail_fast: bool = False,
        tls: bool = False,
        tls_ca: Pem | None = None,
        tls_cert: Pem | None = None,
        tls_key: Pem | None = None,
    ) -> None:
        """Connects on first use.

        address: HOST:PORT, or several, as a list or with commas. This, `token` and `namespace`
            default to TIMERD_ADDRESS, TIMERD_TOKEN and TIMERD_NAMESPACE.
        timeout: for each call, resends included. By default 30 s, and 3 s until a daemon has
            first answered.
        fail_fast: until a daemon has first answered, fail as soon as each address has failed.
        tls: use TLS with the usual roots. `tls_ca`, or `tls_cert` and `tls_key`, also turn it on.
        """
        if address is None:
            address = os.environ.get("TIMERD_ADDRESS") or "127.0.0.1:50051"
        self._connection = Connection(
            address,
            os.environ.get("TIMERD_TOKEN") if token is None else token,
            os.environ.get("TIMERD_NAMESPACE") if namespace is None else namespace,
            timeout,
            fail_fast,
            credentials(tls, tls_ca, tls_cert, tls_key),
        )
        self._session = Session(self._connection, self)
        self._pipeline = self._session.pipeline
        self._view: View | None = None
        self._namespace = ""  # of its calls; "" is that of the connection

    def in_namespace(self, name: str) -> Self:
        """A view of this client in another namespace. It shares the connection and the threads.

        It costs no call, and needs no closing. Closing this client closes its views.
        """
        name = namespace_name(name)
        client = copy.copy(self)
        # The send queue keeps calls in order by namespace, so each must have only one spelling.
        client._namespace = "" if self._connection.is_own(name) else name
        client._view = View(name, self._view.parent if self._view else self)
        return client

    def _close(self) -> None:
        if self._view is None:
            self._session.close()
        else:
            self._session.close_view(self._view)

    def __repr__(self) -> str:
        namespace = f" in {self._view.namespace}" if self._view else ""
        return f"<{type(self).__name__} of {','.join(self._connection.addresses)}{namespace}>"
