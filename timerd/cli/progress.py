"""Progress bars, shown only when standard error is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes how much is done, out of how much if that is known, and the count of items to show.
Report = Callable[[int, int | None, int], None]


@contextmanager
def progress_bar(title: str, *, wanted: bool = True) -> Iterator[Report]:
    if not (wanted and sys.stderr.isatty()):
        yield lambda done, total, items: None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TextColumn("{task.fields[items]:,} items"),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(title, total=None, items=0)
        yield lambda done, total, items: bar.update(task, completed=done, total=total, items=items)
