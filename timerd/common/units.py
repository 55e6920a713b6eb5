"""Times are whole microseconds: exact, and small enough for a two-digit Python int."""

MILLISECOND = 1_000
SECOND = 1_000 * MILLISECOND
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = 2**62  # later than any time
NO_LIMIT = NEVER  # more than any count or size

KIB = 1024
MIB = 1024 * KIB
