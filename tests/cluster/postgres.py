"""A real PostgreSQL server, and PgBouncer, on free loopback ports as an unprivileged user."""

import asyncio
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import asyncpg

from tests.harness import PATIENCE, program

PASSWORD = "open-sesame"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, what=""):
    """Polls for what other processes give no signal of. Returns the first true value."""
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, f"waited in vain for {what or condition}"
        time.sleep(0.03)
    return value


def sql(url, query, *values):
    """Rows as tuples. Works inside and outside an event loop."""

    async def run():
        connection = await asyncpg.connect(url, statement_cache_size=0)
        try:
            if ";" in query and not values:
                return await connection.execute(query)
            return [tuple(row) for row in await connection.fetch(query, *values)]
        finally:
            await connection.close()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, run()).result()


class _Server:
    def __init__(self):
        self.port = free_port()
        self.process = None
        # Not pytest's folder, which another user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="timerd-postgres-"))
        self._as_user = {"cwd": self.folder}
        if os.getuid() == 0:
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as_user |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def url(self, database="postgres", port=None):
        return f"postgresql://timerd:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def stop(self, how):
        self.process.send_signal(how)
        self.process.wait(PATIENCE)

    def close(self):
        if self.process:
            self.stop(self.quickest_stop)
        shutil.rmtree(self.folder)

    def _start(self, *command):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_user)
        until(self._answers, command[0])
        return self

    def _answers(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        try:
            return sql(self.url(), "SELECT 1")
        except (OSError, asyncpg.PostgresError):
            return False


class Postgres(_Server):
    """With default settings, so every commit is synced."""

    quickest_stop = signal.SIGQUIT  # which also ends its other processes

    def __init__(self):
        folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        initdb, self._program = program("initdb", *folders), program("postgres", *folders)
        super().__init__()
        self._names = itertools.count()
        (self.folder / "password").write_text(PASSWORD)
        (self.folder / "password").chmod(0o644)
        options = ["-U", "timerd", "--pwfile=password", "--auth=md5", "--no-locale", "--no-sync"]
        command = [initdb, "-D", "data", "-E", "UTF8", *options]
        subprocess.run(command, check=True, capture_output=True, **self._as_user)

    def start(self):
        place = ["-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return self._start(self._program, "-D", "data", *place)

    def new_database(self):
        name = f"test{next(self._names)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return name


class PgBouncer(_Server):
    """In transaction mode, with fewer connections to the server than it has clients."""

    quickest_stop = signal.SIGKILL

    def __init__(self, postgres):
        self._program = program("pgbouncer", "/usr/sbin")
        super().__init__()
        (self.folder / "users").write_text(f'"timerd" "{PASSWORD}"\n')
        (self.folder / "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\n"
            "unix_socket_dir =\nauth_type = md5\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 4\nserver_round_robin = 1\n"
        )
        for name in ("users", "ini"):
            (self.folder / name).chmod(0o644)

    def start(self):
        return self._start(self._program, "ini")
