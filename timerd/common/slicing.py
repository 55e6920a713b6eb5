"""Long work is written as a generator that yields between slices, so that events stay on time."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")
Sliced = Generator[None, None, T]  # run it with `Namespace.run_sliced`
