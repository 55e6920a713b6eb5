"""The URL of --store: its hosts, and each of libpq's options."""

import asyncio
import os
import socket
from contextlib import closing

import psutil
import pytest
import trustme
from structlog.testing import capture_logs

from tests.harness import Daemon
from tests.helpers.ports import free_port
from tests.helpers.postgres import PASSWORD, PgBouncer, Postgres
from tests.helpers.proxy import Proxy
from timerd.common.errors import StartupError
from timerd.store.base import StoreError
from timerd.store.postgres.schema import open_database
from timerd.store.postgres.url import parse

ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("PG")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.url(postgres.new_user())


@pytest.fixture
def silent():
    """The port of a host that takes connections and says nothing."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


@pytest.fixture(scope="module")
def secure():
    """A server whose certificate is for db.test, and the file of its authority."""
    authority = trustme.CA()
    with closing(Postgres()) as server:
        both = authority.issue_cert("db.test").private_key_and_cert_chain_pem.bytes()
        pem = server.private_file("pem", both)
        server.start("ssl=on", f"ssl_cert_file={pem}", f"ssl_key_file={pem}")
        yield server, server.private_file("authority", authority.cert_pem.bytes())


async def ask(url, query="SELECT 1"):
    database = await open_database(url)
    try:
        return (await database.client().fetch(query))[0][0]
    finally:
        await database.close()


async def complaint(url):
    with pytest.raises(StartupError) as caught:
        await open_database(url)
    assert PASSWORD not in str(caught.value)
    assert "hunter2" not in str(caught.value)
    return str(caught.value)


def test_a_node_starts_while_its_first_host_is_silent(url, silent):
    with closing(Daemon(None, "--store", url.replace("@", f"@127.0.0.1:{silent},"))) as node:
        node.start().wait_for_log("database_host_skipped", host=f"127.0.0.1:{silent}")
        assert PASSWORD not in str(node.logs)


async def test_a_host_that_falls_silent_is_left_even_with_little_time(postgres, url):
    with closing(Proxy(postgres.address)) as first:
        database = await open_database(url.replace("@", f"@127.0.0.1:{first.port},"))
        link = database.client()
        first.partition()
        with pytest.raises(StoreError, match="no answer"):
            await link.fetch("SELECT 1", timeout_s=0.05)
        with capture_logs() as logs:
            assert await link.fetch("SELECT 1") == [(1,)]
        assert not [line for line in logs if line["host"].endswith(f":{first.port}")]
        await database.close()


async def test_a_silent_first_address_of_a_name_is_passed_over(postgres, url, monkeypatch):
    async def two_addresses(name, port, **_):
        return [(0, 0, 0, "", (address, port)) for address in ("127.0.0.2", "127.0.0.1")]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", two_addresses)
    with socket.create_server(("127.0.0.2", postgres.port)):
        assert await ask(url.replace("127.0.0.1", "db.test")) == 1


async def test_when_no_host_will_do_each_has_its_reason(url, silent):
    hosts = f"@127.0.0.1:{silent},127.0.0.1:{free_port()},"
    text = await complaint(f"{url.replace('@', hosts)}?connect_timeout=1".replace(PASSWORD, "x"))
    for reason in (f"{silent}: no answer within 1 s", "Connect call failed", "authentication"):
        assert reason in text


@pytest.mark.parametrize(
    "options",
    [
        "connect_timeout=10&keepalives=1&keepalives_idle=30&tcp_user_timeout=0",
        "connect_timeout=0&keepalives=0&",
        "channel_binding=prefer&gssencmode=prefer&sslmode=prefer&sslcertmode=allow&sslsni=1",
        "channel_binding=disable&gssencmode=disable&sslmode=disable&sslcompression=0&requiressl=0",
        "target_session_attrs=read-write&load_balance_hosts=random&replication=false",
        "client_encoding=auto&fallback_application_name=x&gssdelegation=0&krbsrvname=postgres",
        "min_protocol_version=3.0&max_protocol_version=latest&sslnegotiation=postgres&sslcert=",
        "pgbouncer=true&supa=base-pooler.x",
    ],
)
async def test_options_that_work(url, options):
    assert await ask(f"{url}?{options}") == 1


async def test_options_work_through_pgbouncer(postgres):
    with closing(PgBouncer(postgres, postgres.new_user())) as pooler:
        url = f"{pooler.start().url()}?connect_timeout=10&keepalives=1&channel_binding=prefer"
        assert await ask(url, "SHOW application_name") == "timerd"
        assert "work_mem" in await complaint(f"{url}&work_mem=1MB")


async def test_the_place_can_be_given_in_every_way(postgres, monkeypatch, tmp_path):
    user, port = postgres.new_user(), postgres.port
    login = f"{user}:{PASSWORD}"
    (tmp_path / ".pg_service.conf").write_text(f"[db]\nhost=127.0.0.1\nport={port}\nuser={user}\n")
    (tmp_path / "passwords").write_text(f"127.0.0.1:{port}:*:{login}\n")
    (tmp_path / "passwords").chmod(0o600)
    for url in [
        f"postgres://?host=127.0.0.1&port={port}&user={user}&password={PASSWORD}&dbname=postgres",
        f"postgres://{login}@127.0.0.1/postgres?port={port}",
        f"postgres://{login}@127.0.0.1:{port}/postgres?port={port}",
        f"postgres://{login}@:{port}/postgres?host={postgres.folder}",
        f"postgres://{login}@/postgres?hostaddr=127.0.0.1&port={port}",
        f"postgres://{login}@/postgres?host={postgres.folder}&port={port}&keepalives_idle=9",
        f"postgres://{login}@{str(postgres.folder).replace('/', '%2F')}:{port}/postgres",
        f"postgres:///postgres?service=db&passfile={tmp_path}/passwords",
    ]:
        assert await ask(url, "SELECT current_user") == user
    for name, value in {"HOST": "127.0.0.1", "PORT": str(port), "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"PG{name}", value)
    assert await ask(f"postgresql://{user}@/postgres") == 1


def test_hosts_take_their_own_ports_or_the_usual_one():
    assert (
        parse("postgres://u@[::1]:1,[::1],db:2,db/x").location
        == "[::1]:1,[::1]:5432,db:2,db:5432/x"
    )
    assert parse("postgres:///x?host=::1,db&port=1,2").location == "[::1]:1,db:2/x"


async def test_settings_reach_the_server(url):
    url += "?application_name=a%20b&options=-c%20work_mem%3D7MB&lock_timeout=9s"
    names = "unnest('{application_name,work_mem,lock_timeout}'::text[])"
    query = f"SELECT string_agg(current_setting(name), ',') FROM {names} AS name"
    assert await ask(url, query) == "a b,7MB,9s"


@pytest.mark.skipif(not hasattr(socket, "TCP_USER_TIMEOUT"), reason="needs Linux")
async def test_keepalives_reach_the_socket(url):
    options = "keepalives_idle=31&keepalives_interval=7&keepalives_count=4&tcp_user_timeout=9000"
    database = await open_database(f"{url}?{options}")
    ((port,),) = await database.client().fetch("SELECT inet_client_port()")
    (found,) = (it for it in psutil.Process().net_connections() if it.laddr.port == port)
    with socket.socket(fileno=os.dup(found.fd)) as end:
        assert end.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        names = socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT
        values = [
            end.getsockopt(socket.IPPROTO_TCP, it) for it in (*names, socket.TCP_USER_TIMEOUT)
        ]
    assert values == [31, 7, 4, 9000]
    await database.close()


@pytest.mark.parametrize(
    "options",
    [
        "sslmode=require&channel_binding=require",
        "require_auth=scram-sha-256",
        "gssencmode=require",
        "gssdelegation=1",
        "requirepeer=postgres",
        "sslcertmode=require",
        "sslcertmode=disable",
        "sslcrldir=/lists",
        "sslsni=0",
        "sslmode=",
        "sslmode=Require",
        "sslmod=require",
        "SSLMODE=require",
        "sslaccept=strict",
        "sslmode=disable&ssl=true",
        "sslmode=prefer&requiressl=1",
        "sslmode=require&sslrootcert=system",
        "sslmode=verify-full&sslrootcert=",
        "sslmode=verify-ca&sslrootcert=/no/such/file",
        "sslmode=require&sslcrl=/no/such/file",
        "sslpassword=hunter2&sslcert=/no/such/file",
        "ssl_min_protocol_version=1.3",
        "application_name=x?sslmode=require",
        "application_name=x;sslmode=require",
        "min_protocol_version=3.2",
        "oauth_client_secret=hunter2",
        "scram_client_key=hunter2",
        "replication=database",
        "target_session_attrs=standby",
        "connect_timeout=10s",
        "keepalives_count=999999",
        "service=missing",
        "password=hunter2",
        "dbname=other",
        "port=1",
        "hostaddr=127.0.0.1,127.0.0.2",
    ],
)
async def test_an_option_that_cannot_be_honoured_is_named_before_any_login(options):
    name = options.rpartition("=")[0].replace("?", "&").replace(";", "&").rpartition("&")[2]
    url = f"postgresql://u:{PASSWORD}@127.0.0.1:{free_port()}/db?{options}"
    assert f"the option {name} of --store" in await complaint(url)


async def test_an_option_that_nobody_knows_is_named(url):
    assert "the option pasword is neither" in await complaint(f"{url}?pasword=hunter2")


@pytest.mark.parametrize(
    ("name", "value"),
    [("PGCHANNELBINDING", "require"), ("PGREQUIREAUTH", "md5"), ("PGGSSENCMODE", "require")],
)
async def test_a_demand_in_a_variable_is_not_ignored(url, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert name in await complaint(url)


async def test_a_demand_in_a_service_file_is_not_ignored(url, monkeypatch, tmp_path):
    (tmp_path / ".pg_service.conf").write_text("[db]\nchannel_binding=require\n")
    assert "channel_binding" in await complaint(f"{url}?service=db")
    monkeypatch.setenv("PGSERVICE", "db")
    assert "channel_binding" in await complaint(url)


@pytest.mark.parametrize("demand", ["sslmode=require", "ssl=true", "requiressl=1", "PGREQUIRESSL"])
async def test_a_demand_for_tls_is_met_or_fails(url, secure, monkeypatch, demand):
    if demand.isupper():
        monkeypatch.setenv(demand, "1")
        demand = ""
    assert "rejected SSL" in await complaint(f"{url}?{demand}")
    assert await ask(f"{secure[0].url()}?{demand}", ENCRYPTED)


async def test_a_certificate_is_checked_against_the_name_and_the_authority(secure, monkeypatch):
    server, authority = secure
    named = f"{server.url().replace('127.0.0.1', 'db.test')}?hostaddr=127.0.0.1"
    assert await ask(f"{named}&sslmode=verify-full&sslrootcert={authority}", ENCRYPTED)
    assert await ask(f"{server.url()}?sslmode=verify-ca&sslrootcert={authority}", ENCRYPTED)
    assert "mismatch" in await complaint(
        f"{server.url()}?sslmode=verify-full&sslrootcert={authority}"
    )
    with trustme.CA().cert_pem.tempfile() as other:
        monkeypatch.setenv("SSL_CERT_FILE", other)
        assert "certificate verify failed" in await complaint(f"{named}&sslrootcert=system")
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    assert await ask(f"{named}&sslrootcert=system", ENCRYPTED)
    assert "mismatch" in await complaint(f"{server.url()}?sslrootcert=system")
