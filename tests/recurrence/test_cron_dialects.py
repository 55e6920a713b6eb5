"""Expressions as Vixie cron, Quartz, Spring, AWS, Jenkins and robfig/cron write them."""

import re

import pytest

from tests.recurrence.test_cron import assert_runs, cron
from timerd.common.errors import InvalidArgument
from timerd.recurrence import cron_syntax
from timerd.recurrence.rule import Recurrence


def new(expression):
    rule = cron(expression)
    cron_syntax.refuse_ambiguous(rule.cron)
    return rule


@pytest.mark.parametrize(
    ("expression", "runs"),
    [
        ("cron(0 7 * * ? *)", "06-01T07:00 06-02T07:00"),
        ("cron(0/30 20-2 ? * MON-FRI *)", "06-01T00:30 06-01T01:00"),
        ("cron(0 8 1 * ? *)", "06-01T08:00 07-01T08:00"),
        ("0 7 ? * SAT-MON *", "06-05T07:00 06-06T07:00 06-07T07:00 06-12T07:00"),
        ("0 15 10 * * ? *", "06-01T10:15 06-02T10:15"),
        ("0 0 12 1/5 * ?", "06-01T12:00 06-06T12:00"),
        ("0 15 10 ? * FRI#3", "06-18T10:15"),
        ("0 15 10 ? * FRIL", "06-25T10:15"),
        ("0 0 9 ? * */2", "06-01T09:00 06-03T09:00 06-05T09:00 06-06T09:00"),
        ("0 0 9 ? * TUE/2", "06-01T09:00 06-03T09:00 06-05T09:00 06-08T09:00"),
        ("0 0 9 * * 1-5", "06-01T09:00 06-02T09:00"),
        ("0 0 9 */1 * FRI", "06-04T09:00"),
        ("0 9 1-2 * FRI", "06-01T09:00 06-02T09:00 06-04T09:00"),
        ("0 0 * * FRI-MON", "06-04 06-05 06-06 06-07 06-11"),
        ("0 0 * * 7-1", "06-06 06-07 06-13"),
        ("0 23-1 * * *", "06-01T01:00 06-01T23:00 06-02T00:00"),
        ("0 0 30-2 * *", "06-02 06-30 07-01"),
        ("0 0 1 NOV-JUL *", "07-01 11-01 12-01"),
        ("0 0 * September Tues\N{EN DASH}Wednesday", "09-01 09-07"),
        ('"0 9 * * *"', "06-01T09:00"),
    ],
)
def test_what_is_certain_runs_as_in_its_own_dialect(expression, runs):
    rule = new(expression)
    assert rule.checked() == rule
    assert_runs(rule, "2027-06-01", *(f"2027-{run}" for run in runs.split()))


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("H 3 * * *", "Jenkins|'0 3 * * *'|jitter"),
        ("H/15 H(9-16)/2 H * H(1-5)", "Jenkins|'*/15 9-16/2 1 * 1'"),
        ("@every 1h30m", "robfig|every to '1h30m'"),
        ("rate(5 minutes)", "AWS|every to '5 minutes'"),
        ("at(2027-11-20T13:00:00)", "AWS|deadline"),
        ("cron(15 10 ? * FRIL 2027-2029)", "AWS|year|'15 10 ? * FRIL'|until"),
        ("0 7 * * * 2027", "AWS|year|'0 7 * * *'"),
        ("0 15 10 * * ? 2027", "Quartz|year|'0 15 10 * * ?'"),
        ("0 0 9 15W * ?", "day field, '15W'|Quartz"),
        ("0 15 10 L-2 * ?", "day field, 'L-2'|Quartz"),
        ("0 0 9 ? * L", "Quartz|write SAT"),
        ("0~30 3 * * *", "OpenBSD|jitter"),
        ("0 5 * * 1 tar -zcf home.tgz /home/", "crontab|'0 5 * * 1'"),
        ("0 5 * * * /usr/bin/backup", "crontab|'0 5 * * *'"),
        ("@daily backup.sh", "crontab|'@daily'"),
        ("Mon *-*-* 09:00:00", "systemd"),
        ("daily", "@daily"),
        ("every 5 minutes", "use every"),
        ("0 0 9 ? * MON/2", "MON,WED,FRI (Quartz|MON,WED,FRI,SUN (Spring"),
        ("0 9 * * 1/3", "'1/3'|MON,THU (Quartz"),
        ("0 9 L/2 * *", "day field, 'L/2'|no step"),
        ("0 0 * * fri-mon/2", "weekday field, 'fri-mon/2'|rising"),
    ],
)
def test_a_refusal_names_the_dialect_and_what_to_write(expression, words):
    with pytest.raises(InvalidArgument) as refusal:
        new(expression)
    assert [word for word in words.split("|") if word not in str(refusal.value)] == []


@pytest.mark.parametrize(
    ("expression", "spellings"),
    [
        ("0 30 7 ? * 2-6", ["0 30 7 ? * MON-FRI", "0 30 7 ? * TUE-SAT"]),
        ("0 30 7 ? * 1-7", ["0 30 7 ? * SUN-SAT", "0 30 7 ? * MON-SUN"]),
        ("0 30 7 ? * 0-7", ["0 30 7 ? * SUN-SAT"]),
        ("0 15 10 ? * 6L", ["0 15 10 ? * FRIL", "0 15 10 ? * SATL"]),
        ("0 15 10 * * 6#3 *", ["0 15 10 ? * FRI#3", "0 15 10 ? * SAT#3"]),
        ("cron(0 7 ? * 1,7 *)", ["0 7 ? * SUN,SAT", "0 7 ? * MON,SUN"]),
        ("0 0 9 1-7 * FRI", ["0 0 9 * * FRI#1", "0 9 1-7 * FRI"]),
        ("30 0 9 13 * 5", ["30 0 9 13 * *", "30 0 9 * * 5"]),
        ("0 0 9 */2 * MON", ["0 0 9 */2 * *", "0 0 9 * * MON"]),
    ],
)
def test_an_ambiguous_form_is_refused_with_spellings_that_are_certain(expression, spellings):
    with pytest.raises(InvalidArgument, match="ambiguous") as refusal:
        new(expression)
    assert re.findall(r"'([^' ]+(?: [^' ]+){4,5})'", str(refusal.value)) == spellings
    assert all(map(new, spellings))


@pytest.mark.parametrize(
    ("typed", "stored", "runs"),
    [
        ("0 0 0 ? * 5-6", "0 0 0 * * 5-6", "06-04 06-05 06-11"),
        ("0 0 0 1-2 * fri", "0 0 0 1-2 * FRI", "06-02 06-04 06-11"),
    ],
)
def test_an_ambiguous_form_is_still_the_rule_that_was_stored_for_it(typed, stored, runs):
    rule = Recurrence(cron=stored, timezone="UTC")
    assert rule.same_rule(cron(typed))
    assert_runs(rule, "2027-06-01", *(f"2027-{run}" for run in runs.split()))
