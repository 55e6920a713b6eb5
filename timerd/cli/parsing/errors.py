"""The errors that the parts of the time parser raise, for `TimeReader` to word."""


class Unclear(ValueError):
    """Its message follows the text that was typed."""


class NeedsNow(ValueError):
    """The time is counted from the present, which the reader was not given."""
