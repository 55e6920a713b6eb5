"""The errors that the parts of the time parser raise, for `TimeReader` to word."""


class BadTime(ValueError):
    """A time is ambiguous or malformed. `TimeReader` puts the typed text before the message."""


class NeedsNow(ValueError):
    """The time is counted from the present, which the reader was not given."""
