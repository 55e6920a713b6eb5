"""Benchmark results, and a description of the machine that produced them."""

import os
import platform
import re
import tempfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import psutil


class Figure(NamedTuple):
    """One measured value."""

    key: str
    label: str
    value: float
    unit: str


def number(value: float, unit: str = "") -> str:
    """Formats a value to three significant digits: repeated runs differ by more than that."""
    rounded = float(f"{value:.3g}")
    digits = f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"
    return f"{digits} {unit}" if unit[:1].isalpha() and unit != "x" else digits + unit


def file_system(folder: Path | None) -> str:
    path = (folder or Path(tempfile.gettempdir())).resolve()
    mounts = [it for it in psutil.disk_partitions(all=True) if path.is_relative_to(it.mountpoint)]
    return max(reversed(mounts), key=lambda it: len(it.mountpoint)).fstype if mounts else "unknown"


def processor() -> str:
    with suppress(OSError, IndexError):
        return str(re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())[0])
    return platform.processor()


def machine(folder: Path | None) -> dict[str, object]:
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor(),
        "cores": os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "file_system": file_system(folder),
        "python": platform.python_version(),
        "grpcio": version("grpcio"),
    }
