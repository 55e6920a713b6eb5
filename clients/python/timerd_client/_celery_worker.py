"""The step of a Celery worker that keeps a relay running, and shares revokes with it."""

import contextlib
import os
import signal
import socket
import threading
from typing import Any

from celery import bootsteps
from celery.utils.functional import maybe_list

from timerd_client._celery_relay import Relay, receive_ids, send_ids
from timerd_client._celery_store import TIMEOUT_SECONDS, log


class RelayStep(bootsteps.StartStopStep):
    """Runs the relay in a thread, or under prefork in a child of the worker.

    A prefork worker forks whenever it replaces a pool process. With gRPC's streams open in it,
    each fork would take a second, and the new process could hang.
    """

    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **options: Any) -> None:
        from celery.concurrency.prefork import TaskPool
        from celery.worker import control, state

        super().__init__(worker, **options)
        self._store = worker.app.timerd_store
        self._forks = hasattr(os, "fork") and issubclass(worker.pool_cls, TaskPool)
        self._revoked = state.revoked
        self._commands: Any = control.Panel.data
        self._plain_revoke = self._commands["revoke"]
        self._has_revokes = threading.Event()
        self._stopping = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name="timerd", daemon=True)
        self._pid = 0

    def start(self, worker: Any) -> None:
        log.info("relaying the tasks of the timerd callback %s", self._store.callback)
        self._commands["revoke"] = self._revoke
        self._start_relay()
        self._supervisor.start()
        # The queues may hold tasks that were revoked while no worker was up.
        if not self._has_revokes.wait(2 * TIMEOUT_SECONDS):
            log.warning("starting without the revokes in timerd, which are read once it answers")

    def stop(self, worker: Any) -> None:
        self._stopping.set()
        self._commands["revoke"] = self._plain_revoke
        if self._supervisor.is_alive():
            with contextlib.suppress(OSError):
                self._relay.shutdown(socket.SHUT_WR)
            self._supervisor.join(2 * TIMEOUT_SECONDS)
            if pid := self._pid:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def terminate(self, worker: Any) -> None:
        self.stop(worker)

    def _start_relay(self) -> None:
        self._relay, theirs = socket.socketpair()
        relay = Relay(self._store, theirs)
        if not self._forks:
            threading.Thread(target=relay.run, name="timerd-relay", daemon=True).start()
            return
        with theirs:
            self._pid = os.fork()
            if self._pid == 0:
                try:
                    self._relay.close()
                    # Signals to the process group are the worker's, which then ends the relay.
                    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
                        signal.signal(number, signal.SIG_IGN)
                    relay.run()
                finally:
                    os._exit(0)

    def _supervise(self) -> None:
        while True:
            with self._relay:
                receive_ids(self._relay, self._add_revokes)
            pid, self._pid = self._pid, 0
            if pid:
                with contextlib.suppress(ChildProcessError):
                    os.waitpid(pid, 0)
            if self._stopping.wait(1):
                return
            log.warning("the relay ended, and is started again")
            try:
                self._start_relay()
            except OSError as error:
                log.warning("cannot start the relay: %s", error)

    def _add_revokes(self, task_ids: list[str]) -> None:
        self._revoked.update(task_ids)
        self._has_revokes.set()

    def _revoke(
        self, state: Any, task_id: Any, *args: Any, timerd_stored: bool = False, **options: Any
    ) -> Any:
        """Also stores the revokes of programs that do not know timerd, such as Flower."""
        if not timerd_stored:
            try:
                send_ids(self._relay, [str(each) for each in maybe_list(task_id) or ()])
            except OSError as error:
                log.warning("cannot store the revoke of %s: %s", task_id, error)
        return self._plain_revoke(state, task_id, *args, **options)
