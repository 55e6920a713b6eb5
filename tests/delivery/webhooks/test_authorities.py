"""--webhook-ca with certificates as people make them, alike on every version of Python."""

import ssl
import subprocess
from types import SimpleNamespace

import pytest
import trustme

from tests.delivery.webhooks.test_sender import DELIVERED, Running
from tests.harness import program

NEW_KEY = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"


@pytest.fixture(params=["this Python's", "Python 3.13's"])
def defaults(request, monkeypatch):
    create = ssl.create_default_context

    def strict():
        context = create()
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    if request.param == "Python 3.13's":
        monkeypatch.setattr(ssl, "create_default_context", strict)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """An authority with no keyUsage, a certificate from it, and one that signs itself."""
    folder = tmp_path_factory.mktemp("openssl")
    name = "subjectAltName=IP:127.0.0.1"
    (folder / "san").write_text(name)
    for command in (
        f"req -x509 {NEW_KEY} -subj /CN=authority -keyout ca.key -out ca.pem",
        f"req {NEW_KEY} -subj /CN=hooks -keyout leaf.key -out leaf.csr",
        "x509 -req -in leaf.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile san -out leaf.pem",
        f"req -x509 {NEW_KEY} -subj /CN=hooks -addext {name} -keyout own.key -out own.pem",
    ):
        arguments = [program("openssl"), *command.split()]
        subprocess.run(arguments, cwd=folder, check=True, capture_output=True)
    return folder


@pytest.mark.parametrize(("trusted", "served"), [("ca", "leaf"), ("own", "own"), ("leaf", "leaf")])
def test_plain_openssl_certificates_work(defaults, made, start_receiver, trusted, served):
    files = made / f"{served}.pem", made / f"{served}.key"
    certificate = SimpleNamespace(configure_cert=lambda context: context.load_cert_chain(*files))
    stranger = trustme.CA().issue_cert("127.0.0.1")
    with Running(made / f"{trusted}.pem") as send:
        assert send(start_receiver(certificate=certificate).url) == DELIVERED
        assert "not trusted" in send(start_receiver(certificate=stranger).url).error


def test_the_flag_is_named_only_where_it_would_help(ca, ca_file, start_receiver):
    with Running(ca_file) as send:
        unknown = send(start_receiver(certificate=trustme.CA().issue_cert("127.0.0.1")).url).error
        misnamed = send(start_receiver(certificate=ca.issue_cert("other.test")).url).error
    assert "--webhook-ca" in unknown
    assert "mismatch" in misnamed and "--webhook-ca" not in misnamed
