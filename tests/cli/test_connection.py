"""Reaching the daemon, and failing to."""

import socket

import trustme

from tests.cli.shell import Shell


def test_a_helpful_line_when_no_daemon_answers():
    with socket.socket() as unused:  # bound, so that nothing else can listen there
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        for line in ("list", "subscribe jobs", "schedule jobs --in 1s --json"):
            error = Shell(address).fails(line)
            assert address in error and "timerd serve" in error and "--address" in error


def test_a_token_and_mutual_tls(start_daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    authority = trustme.CA()
    authority.cert_pem.write_to_path("ca.pem")
    for name, subject in {"server": "127.0.0.1", "client": "client.test"}.items():
        issued = authority.issue_cert(subject)
        issued.cert_chain_pems[0].write_to_path(f"{name}.pem")
        issued.private_key_pem.write_to_path(f"{name}.key")
    token = "correct-horse-battery-staple"
    flags = f"--tls-cert server.pem --tls-key server.key --tls-client-ca ca.pem --token {token}"
    cli = Shell(start_daemon("--memory", *flags.split()).address, TIMERD_TLS_CA="ca.pem")
    identity = "--tls-client-cert client.pem --tls-client-key client.key"
    assert cli.one(f"stats {identity} --token {token}")["timers"] == 0
    assert "--token" in cli.fails(f"stats {identity} --token wrong")
    assert "no answer" in cli.fails(f"stats --token {token}")
