"""Certificate files for a server on loopback, and clients that trust them."""

import ssl

import grpc
import trustme


class Certificates:
    """The certificate files of a test's server."""

    def __init__(self, folder):
        self.cert, self.key, self.client_ca = (folder / f"{n}.pem" for n in ("cert", "key", "ca"))
        self.renew()
        self.renew_client_ca()

    def renew(self, **options):
        """Writes a pair from a new authority, so that a client can tell which pair it meets."""
        self.authority = trustme.CA()
        leaf = self.authority.issue_cert("127.0.0.1", "localhost", **options)
        leaf.cert_chain_pems[0].write_to_path(self.cert)
        leaf.private_key_pem.write_to_path(self.key)

    def renew_client_ca(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.client_ca)
        self.client = authority.issue_cert("worker.test")


def channel(address, authority, client=None):
    pair = [client.private_key_pem.bytes(), client.cert_chain_pems[0].bytes()] if client else []
    credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *pair)
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    return grpc.secure_channel(address, credentials, options)


def client_context(authority, client=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority.configure_trust(context)
    if client:
        client.configure_cert(context)
    return context
