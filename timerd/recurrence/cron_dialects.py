"""Other schedulers' cron dialects: translates the unambiguous, and suggests a fix for the rest."""

import re

from timerd.common.errors import InvalidArgument

WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")

# In a weekday field. After # or / a number counts weeks or steps.
_WEEKDAY_NUMBER = re.compile(r"(?<![#/0-9])[0-9]+")
_YEAR = re.compile(r"(19|2[01])[0-9]{2}\b.*")
_WEEKS = ("1-7", "8-14", "15-21", "22-28", "29-31")
# Whole expressions that are not cron.
_OTHER_KINDS = {
    r"@every\s+(.+)": "is an interval, as in robfig/cron and Kubernetes: set every to {0} instead",
    r"rate\((.+)\)": "is an interval, as in AWS: set every to {0} instead",
    r"at\((.+)\)": "is a single time, as in AWS: set a deadline of {0} instead",
    r"every\s.+": "is a schedule in words: use every for an interval, or cron such as '0 9 * * *'",
    r".*[0-9]:[0-9]{2}.*|.*\*-\*.*": (
        "has a time of day or a date, as in systemd's OnCalendar: "
        "write minute, hour, day, month and weekday, as in '30 9 * * MON' for Mondays at 09:30"
    ),
    r"(?:hour|dai|week|month|year)ly": "needs an @ in front, as in @daily",
}
# Parts of a field that timerd lacks, by the fields that they can be in.
_OTHER_TERMS = (
    (
        "second minute hour day month weekday",
        r"[0-9]*~[0-9]*(/[0-9]+)?|R(\(.*)?",
        "OpenBSD and croniter pick a random value for it; write a number, and set jitter",
    ),
    (
        "day",
        r"[0-9]+W",
        "timerd lacks the nearest working day of Quartz, Spring and AWS; write the day without W, "
        "LW for the month's last working day, or a weekday such as MON#1",
    ),
    (
        "day",
        r"L-[0-9]+W?",
        "timerd lacks the days before the last of Quartz and Spring; write L or a day's number",
    ),
    ("weekday", r"L", "alone, L is Saturday in Quartz and AWS; write SAT, or FRIL for last Friday"),
    ("weekday", r"L[0-7]|.*#(L|-1)", "for the month's last Friday, write FRIL"),
)


def translate(words: list[str]) -> list[str]:
    """The fields of an expression, without the wrapper of AWS and without a year that is `*`."""
    typed = " ".join(words)
    for form, advice in _OTHER_KINDS.items():
        if len(words) < 5 and (other := re.fullmatch(form, typed, re.IGNORECASE)):
            raise InvalidArgument(
                f"cron {typed[:64]!r} {advice.format(*map(_quoted, other.groups()))}"
            )
    if wrapped := re.fullmatch(r"cron ?\((.*)\)", typed, re.IGNORECASE):
        words = wrapped[1].split()
    _refuse_command(words)
    _refuse_hash(words)
    # With seconds first, the third and fifth fields are hour and month, which never take ?.
    from_aws = len(words) == 6 and bool(
        wrapped or "?" in (words[2], words[4]) or _YEAR.fullmatch(words[5])
    )
    if not from_aws and len(words) != 7:
        return words
    *words, year = words
    if year not in ("*", "?"):
        raise InvalidArgument(
            f"cron ends in {year[:64]!r}, where {'AWS' if from_aws else 'Quartz'} has a year, and "
            f"timerd has no such field: write {_quoted(' '.join(words))}, "
            "and limit it with a start and until"
        )
    if words[-3] == "*" and has_weekday_number(words[-1]):
        words[-3] = "?"  # as those dialects write it, which marks the number as ambiguous
    return words


def advice(field: str, typed: str) -> str | None:
    """For a bad field, what another scheduler means by it."""
    for fields, form, text in _OTHER_TERMS:
        if field in fields.split() and any(re.fullmatch(form, t) for t in typed.upper().split(",")):
            return text
    return None


def has_weekday_number(weekday: str) -> bool:
    return _WEEKDAY_NUMBER.search(weekday) is not None


def refuse_ambiguous(words: list[str]) -> None:
    """Refuses the valid expressions on whose days other schedulers disagree."""
    if len(words) < 5:
        return
    *clock, day, month, weekday = words

    def spelled(clock: list[str], day: str, weekday: str) -> str:
        return repr(" ".join([*clock, day, month, weekday]))

    if day == "?" and has_weekday_number(weekday):
        unix = f"{spelled(clock, day, _named(weekday, 0))} if Monday is 1 (Spring, Kubernetes)"
        quartz = f"{spelled(clock, day, _named(weekday, 1))} if Sunday is 1 (Quartz, AWS), or "
        has_zero = 0 in map(int, _WEEKDAY_NUMBER.findall(weekday))
        raise InvalidArgument(
            f"cron is ambiguous, as dialects disagree on the weekday {weekday[:64]!r} beside ?: "
            f"write {'' if has_zero else quartz}{unix}"
        )
    _refuse_odd_steps(day, weekday)
    if len(clock) == 3 and {day, weekday}.isdisjoint(("*", "?", "*/1")):
        names = _named(weekday, 0)
        if day in _WEEKS and set(names.split(",")) <= set(WEEKDAYS):
            nth = ",".join(f"{name}#{_WEEKS.index(day) + 1}" for name in names.split(","))
            both = spelled(clock, "*", nth)
        else:
            both = "a weekday of the month such as FRI#1, or check the weekday in the receiver"
        if not clock[0].strip("0") and "*" not in (day[0], weekday[0]):
            either = spelled(clock[1:], day, weekday)
        else:
            either = f"two series, {spelled(clock, day, '*')} and {spelled(clock, '*', weekday)}"
        raise InvalidArgument(
            "cron is ambiguous, as dialects disagree on six fields with both a day and a weekday: "
            f"for days that match both (Spring), write {both}; "
            f"for days that match either (robfig/cron), write {either}"
        )


def _refuse_odd_steps(day: str, weekday: str) -> None:
    if re.search(r"LW?/", day):
        raise InvalidArgument(
            f"cron has a bad day field, {day[:64]!r}: L is one day, and takes no step"
        )
    for term in _named(weekday, 0).split(","):
        first, _, step = term.partition("/")
        if first[:3] in WEEKDAYS[1:] and first.isalpha() and step.isdigit():
            days = [WEEKDAYS[n % 7] for n in range(WEEKDAYS.index(first[:3]), 8, int(step))]
            if days[-1] == "SUN":
                raise InvalidArgument(
                    f"cron is ambiguous, as dialects disagree on whether {weekday[:64]!r} reaches "
                    f"Sunday: write {','.join(days[:-1])} (Quartz, robfig/cron) "
                    f"or {','.join(days)} (Spring)"
                )


def _named(weekday: str, sunday: int) -> str:
    """A weekday field with names for its numbers, where Sunday is `sunday`."""
    if sunday == 0:
        weekday = re.sub(r"\b0-7\b", "0-6", weekday)  # SUN-SUN would be one day
    return _WEEKDAY_NUMBER.sub(lambda number: WEEKDAYS[(int(number[0]) - sunday) % 7], weekday)


def _refuse_command(words: list[str]) -> None:
    length = 1 if words and words[0].startswith("@") else 5
    for index, word in enumerate(words[length:], length):
        is_weekday = index == 5 and word[:3].upper() in WEEKDAYS
        if not is_weekday and re.match(r"#|[/.~$]*[a-z]{2}", word, re.IGNORECASE):
            raise InvalidArgument(
                f"cron goes on with {word[:64]!r}, as a crontab line does with its command: "
                f"write only the schedule, {_quoted(' '.join(words[:index]))}"
            )


def _refuse_hash(words: list[str]) -> None:
    """Jenkins picks the value of an H by a hash of the job's name."""
    term = re.compile(r"\bH\b(?:\((([0-9]+)-[0-9]+)\))?(/?)", re.IGNORECASE)

    def fixed(word: str, lowest: str) -> str:
        return term.sub(lambda h: f"{h[1] or '*'}/" if h[3] else h[2] or lowest, word)

    if any(map(term.search, words)):
        lowest = ["0"] * (len(words) - 3) + ["1", "1", "SUN"]
        raise InvalidArgument(
            "cron has H, for which Jenkins picks a value: pick one yourself, as in "
            f"{_quoted(' '.join(map(fixed, words, lowest)))}, and set jitter to spread the load"
        )


def _quoted(text: str) -> str:
    return repr(text[:200])
