"""Decides which headers travel in columns, as they differ for each timer, and which are shared."""

from collections.abc import Mapping

_MAX_VARYING = 16
_MAX_BYTES = 8 * 1024  # the daemon's limit
_MAX_SHARED_VALUES = 256
_MAX_WATCHED_NAMES = 256

varying = {"traceparent", "tracestate"}  # `watch` adds to them
_values_seen: dict[str, set[int]] = {}


def watch(shared: Mapping[str, str]) -> None:
    """Notes the headers of a new template. A name that has had many values is varying from then."""
    for name, value in shared.items():
        # A template needs its content type, to know whether to add that of JSON.
        if len(varying) < _MAX_VARYING and name.lower() != "content-type":
            if len(_values_seen) > _MAX_WATCHED_NAMES:
                _values_seen.clear()
            (seen := _values_seen.setdefault(name, set())).add(hash(value))
            if len(seen) > _MAX_SHARED_VALUES:
                varying.add(name)
                _values_seen.pop(name, None)


def split(
    headers: Mapping[str, str], trace: Mapping[str, str] | None
) -> tuple[dict[str, str], dict[str, str]]:
    """Those to share, and the row's own. The trace is added unless it is there, or has no room."""
    shared, own = dict(headers), {}
    if trace:
        names = set(map(str.lower, shared))
        size = len("".join([*shared, *shared.values(), *trace, *trace.values()]).encode())
        if "traceparent" not in names and size <= _MAX_BYTES:
            own = {name: value for name, value in trace.items() if name not in names}
    for name in varying.intersection(shared):
        # A column cannot hold an empty value. The template checks any that is not plain.
        if type(value := shared[name]) is str and value.isascii() and 0 < len(value) <= _MAX_BYTES:
            own[name] = shared.pop(name)
    return shared, own
