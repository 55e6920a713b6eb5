"""Finds faults in a daemon's log, and prints the outcome of a long run."""

import sys


def report_and_exit(faults):
    for fault in faults[:20]:
        print("FAULT:", fault)
    print(f"{len(faults)} faults" if faults else "No faults")
    sys.exit(bool(faults))


def logged_faults(daemon):
    """Tracebacks, and whatever a library wrote past the daemon's own log."""
    return [f"the daemon logged {line}" for line in daemon.logs if {"traceback", "text"} & {*line}]
