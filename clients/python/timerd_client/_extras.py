"""Says which extra to install when an integration lacks its library."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(name: str) -> Iterator[None]:
    """For the imports of the library `name`, whose extra has the same name."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != name:
            raise
        raise ModuleNotFoundError(
            f"this part of timerd_client needs {name}: install timerd-client[{name}]", name=name
        ) from None
