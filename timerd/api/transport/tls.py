"""TLS for the gRPC and HTTP ports."""

import ssl
from pathlib import Path
from typing import NamedTuple, NoReturn

import grpc

from timerd.api.watched import WatchedFiles
from timerd.common.errors import StartupError


class _Identity(NamedTuple):
    """One loaded certificate and key, in the form that each server needs."""

    for_http: ssl.SSLContext
    for_grpc: grpc.ServerCertificateConfiguration


class Tls:
    """Gives each new connection the latest certificate, so that renewing needs no restart."""

    def __init__(self, cert: Path, key: Path, client_ca: Path | None) -> None:
        self.mutual = client_ca is not None
        self._cert, self._key, self._client_ca = cert, key, client_ca
        files = {"--tls-cert": cert, "--tls-key": key}
        if client_ca is not None:
            files["--tls-client-ca"] = client_ca
        self._identity = WatchedFiles(files, self._load)

    def refresh(self) -> bool:
        """Rereads the files, and returns whether they have changed. Blocks."""
        return self._identity.refresh()

    def grpc_credentials(self) -> grpc.ServerCredentials:
        served = self._identity.value

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal served
            before, served = served, self._identity.value
            return None if served is before else served.for_grpc

        # The type stubs leave out that None means "no change".
        return grpc.dynamic_ssl_server_credentials(served.for_grpc, renewed, self.mutual)  # type: ignore[arg-type]

    def ssl_context(self) -> ssl.SSLContext:
        """The HTTP port's context. A client certificate is optional, since probes have none."""
        return self._identity.value.for_http

    def _use_latest(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._identity.value.for_http

    def _load(self, cert: bytes, key: bytes, client_ca: bytes | None = None) -> _Identity:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        # This runs in every handshake, whether or not the client names a server.
        context.sni_callback = self._use_latest
        try:
            context.load_cert_chain(self._cert, self._key, self._refuse_password)
        except OSError as error:
            raise StartupError(self._explain(error)) from None
        if self._client_ca is not None:
            try:
                context.load_verify_locations(self._client_ca)
            except OSError:
                raise StartupError(
                    f"--tls-client-ca {self._client_ca} must hold certificates as PEM"
                ) from None
            context.verify_mode = ssl.CERT_OPTIONAL
            # A resumed session skips the check, and would outlive the CA that let it in.
            context.options |= ssl.OP_NO_TICKET
            context.num_tickets = 0
        for_grpc = grpc.ssl_server_certificate_configuration([(key, cert)], client_ca)
        return _Identity(context, for_grpc)

    def _refuse_password(self) -> NoReturn:
        raise StartupError(f"--tls-key {self._key} is encrypted: decrypt it with openssl pkey")

    def _explain(self, error: OSError) -> str:
        cert, key = f"--tls-cert {self._cert}", f"--tls-key {self._key}"
        reason = getattr(error, "reason", None)
        if reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            return f"{key} is not the key of the first certificate in {cert}: give a matching pair"
        if reason == "EE_KEY_TOO_SMALL":
            return f"{key} is too weak: use RSA of 2,048 bits or more, or ECDSA on P-256"
        detail = f" ({reason})" if reason else ""
        return f"{cert} must hold a certificate and {key} its private key, both as PEM{detail}"
