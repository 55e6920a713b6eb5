"""An instrumented daemon that adds a byte to a file for each 100 steps of SQLite in its reads."""

import os
import runpy
import sys

from timerd.store.sqlite import tables


def _counted(select, file):
    def counted(connection, *arguments):
        connection.set_progress_handler(lambda: not os.write(file, b"."), 100)
        return select(connection, *arguments)

    return counted


if __name__ == "__main__":
    _, steps, *sys.argv = sys.argv
    file = os.open(steps, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    for name in "_select", "_select_blobs":
        setattr(tables, name, _counted(getattr(tables, name), file))
    runpy.run_path(sys.argv[0], run_name="__main__")
