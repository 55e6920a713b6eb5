"""Loading certificate and key files."""

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from tests.helpers.certificates import Certificates
from timerd.api.transport.tls import Tls
from timerd.common.errors import StartupError


@pytest.fixture
def files(tmp_path):
    return Certificates(tmp_path)


def encrypt_key(files):
    key = serialization.load_pem_private_key(files.key.read_bytes(), None)
    files.key.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"password"),
        )
    )


SPOILT = {
    "--tls-cert.*No such file": lambda files: files.cert.unlink(),
    "--tls-cert.*PEM": lambda files: files.cert.write_bytes(files.cert.read_bytes()[:200]),
    "--tls-key.*PEM": lambda files: files.key.write_bytes(b""),
    "--tls-key.*not the key": lambda files: trustme.CA().private_key_pem.write_to_path(files.key),
    "--tls-key.*encrypted": encrypt_key,
    "--tls-client-ca.*PEM": lambda files: files.client_ca.write_bytes(b""),
}


@pytest.mark.parametrize("message", SPOILT)
def test_a_bad_file_stops_the_start_but_not_a_running_daemon(files, message):
    running = Tls(files.cert, files.key, files.client_ca)
    context = running.ssl_context()
    SPOILT[message](files)
    with pytest.raises(StartupError, match=message):
        Tls(files.cert, files.key, files.client_ca)
    assert not running.refresh()
    assert running.ssl_context() is context

    files.renew()
    files.renew_client_ca()
    assert running.refresh()
