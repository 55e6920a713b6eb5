"""What an operator gets wrong stops the daemon, with one line that says what to do."""

import os
import socket
import subprocess

import pytest
import trustme

from tests.harness import PATIENCE, TIMERD, clean_env, program


@pytest.fixture
def complaint(tmp_path):
    """All that a daemon says before it gives up. Later flags override the first ones."""

    def run(*flags, **variables):
        # Without its capabilities, root is held to file modes like any other user.
        unprivileged = [program("setpriv"), "--bounding-set=-all"] if os.geteuid() == 0 else []
        usual = ["--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data", tmp_path / "data"]
        result = subprocess.run(
            [*unprivileged, *TIMERD, "serve", *usual, *flags],
            env=clean_env(**variables),
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        said = result.stdout + result.stderr
        assert result.returncode > 0, said
        assert len(said.splitlines()) == 1, said
        return said

    return run


def test_a_bad_flag_is_named(complaint):
    said = complaint("--listen", "50051:localhost")
    assert "--listen" in said
    assert "HOST:PORT" in said


def test_a_bad_variable_is_named(complaint):
    said = complaint(TIMERD_MAX_MEMORY="plenty")
    assert "TIMERD_MAX_MEMORY" in said
    assert "plenty" in said


def test_an_impossible_offset(complaint):
    assert "offset" in complaint("--manual-clock", "--clock-start", "2030-01-01T00:00:00+00:99")


def test_an_unwritable_data_folder(complaint, tmp_path):
    (tmp_path / "locked").mkdir(mode=0o555)
    said = complaint("--data", tmp_path / "locked/data")
    assert str(tmp_path / "locked/data") in said
    assert "--data" in said


@pytest.mark.parametrize("flag", ["--listen", "--http"])
def test_a_busy_port(complaint, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        said = complaint(flag, address)
    assert address in said
    assert flag in said


def test_a_second_daemon_on_the_same_port(complaint, daemon):
    said = complaint("--listen", daemon.address)
    assert daemon.address in said
    assert "--listen" in said


def test_a_second_daemon_on_the_same_folder(complaint, daemon):
    said = complaint("--data", daemon.data)
    assert str(daemon.data) in said
    assert "--data" in said
    assert daemon.http_get("/readyz")


def test_an_unreadable_certificate(complaint, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    issued = trustme.CA().issue_cert("localhost")
    issued.cert_chain_pems[0].write_to_path(certificate)
    issued.private_key_pem.write_to_path(key)
    certificate.chmod(0)
    said = complaint("--tls-cert", certificate, "--tls-key", key)
    assert f"--tls-cert {certificate}" in said
    assert "Permission denied" in said
    assert "user" in said, "the line should say who needs to be able to read it"
