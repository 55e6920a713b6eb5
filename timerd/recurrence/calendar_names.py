"""The English names of months and weekdays, whole or cut to three letters or more.

The standard library's names follow the locale, and what is stored must not.
"""


def _numbered(names: str) -> dict[str, int]:
    return {
        name[:length]: number
        for number, name in enumerate(names.split(), 1)
        for length in range(3, len(name) + 1)
    }


MONTHS = _numbered(
    "january february march april may june july august september october november december"
)
WEEKDAYS = _numbered("monday tuesday wednesday thursday friday saturday sunday")
