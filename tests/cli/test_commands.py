import json
from datetime import datetime, timedelta

import pytest

from tests.cli.shell import Shell, holding
from tests.harness import PATIENCE
from timerd_client.v1 import timers_pb2 as pb

ESCAPES = "[bold]x[/bold]\x1b[2J\x9b31m\u202e\r"


def ids(cli, filters=""):
    return sorted(cli(f"list --ids {filters}").split())


def test_a_timer_goes_from_schedule_to_subscribe_to_history(cli):
    created = cli("schedule jobs --id a --in 0 --payload 'tea ☕' -H 'X-Kind: hot'")
    assert created.startswith("Created a, due ")
    event = cli.one("subscribe jobs --count 1")
    assert (event["timer_id"], event["payload"], event["attempt"]) == ("a", "tea ☕", 1)
    assert {name.lower(): value for name, value in event["headers"].items()} == {"x-kind": "hot"}
    assert ids(cli) == []
    assert cli("history a").splitlines()[1].split()[3:7] == ["a", "jobs", "DELIVERED", "1"]
    assert "1 delivered" in cli("stats")


def test_every_option_of_schedule_reaches_the_timer(cli):
    cli(
        "schedule jobs --id a --cron '0 9 * * MON' --timezone europe/berlin --jitter 5s "
        "--until '2070-01-01 01:00' --max-runs 7 --max-concurrent 2 --catch-up --max-lateness 1h "
        "--max-attempts unlimited --min-backoff 250ms --max-backoff 2m -H a=b"
    )
    expected = {
        "timezone": "Europe/Berlin",
        "jitter": "5s",
        "until": "2070-01-01T00:00:00Z",
        "max_runs": 7,
        "max_concurrent": 2,
        "catch_up": True,
        "max_lateness": "3600s",
        "retry": {"max_attempts": -1, "min_backoff": "0.25s", "max_backoff": "120s"},
        "header_names": ["a"],
        "state": "WAITING",
    }
    timer = cli.one("get a")
    assert {name: timer[name] for name in expected} == expected
    shown = [" ".join(line.split()) for line in cli("get a").splitlines()]
    assert {"Max attempts unlimited", "Max lateness 1h", "Catch up yes"} <= set(shown)


def test_the_same_id_again(cli):
    cli("schedule jobs --id a --in 1h")
    assert "--if-exists" in cli.fails("schedule jobs --id a --in 2h")
    assert cli("schedule jobs --id a --in 2h --if-exists KEEP").startswith("Kept a")
    assert cli.one("schedule jobs --id a --in 2h --if-exists replace")["outcome"] == "REPLACED"


def test_a_request_id_makes_schedule_safe_to_run_again(cli):
    assert len({cli.one("schedule jobs --in 1h --request-id r")["id"] for _ in range(2)}) == 1


def test_a_payload_comes_byte_for_byte_from_a_file_or_standard_input(cli, tmp_path):
    payload = b"\xff\x00\r\n"
    (tmp_path / "p").write_bytes(payload)
    cli("schedule jobs --id file --in 1h --payload-file", tmp_path / "p")
    cli("schedule jobs --id piped --in 1h --payload-file -", input=payload)
    assert cli.run("get file --payload-only").stdout_bytes == payload
    assert cli.one("get piped")["payload_base64"] == "/wANCg=="
    assert "256 KiB" in cli.fails("schedule jobs --in 1h --payload-file -", input=b"x" * 300_000)


def test_a_time_without_a_zone_is_local_and_the_reply_says_so(cli, in_berlin):
    result = cli.run("schedule jobs --id a --at '2070-07-01 9am'")
    assert "local zone" in result.stderr and "2070-07-01 09:00:00 CEST" in result.stdout
    assert cli.one("get a")["deadline"] == "2070-07-01T07:00:00Z"
    assert cli.run("reschedule a --at 2070-07-01T09:00Z").stderr == ""
    assert cli.one("reschedule a --at '2070-07-01 9:00' --timezone Asia/Tokyo") == {
        "id": "a",
        "deadline": "2070-07-01T00:00:00Z",
    }
    assert "clocks skip it" in cli.fails("reschedule a --at '2070-03-30 02:30'")
    assert "comes twice" in cli.fails("reschedule a --at '2070-10-26 02:30'")


def test_cancel_by_id_from_standard_input_by_prefix_and_by_callback(cli):
    cli.fill(25)
    cli("schedule other --id t1-other --in 1h")
    assert cli("cancel t0 nope").split() == [
        "ID",
        "OUTCOME",
        "t0",
        "CANCELLED",
        "nope",
        "NOT_FOUND",
    ]
    assert [it["outcome"] for it in cli.json("cancel -", input="t3\r\n\nt4\n")] == ["CANCELLED"] * 2
    assert cli("cancel --callback jobs --prefix t1 --dry-run") == "Would cancel 11 timers\n"
    assert "--callback or --prefix" in cli.fails("cancel t1 --dry-run")
    assert cli.one("cancel --callback jobs --prefix t1") == {"cancelled": 11, "too_late": 0}
    assert cli("cancel --callback jobs") == "Cancelled 11 timers\n"
    assert ids(cli) == ["t1-other"]


def test_an_empty_filter_is_refused_and_does_not_match_everything(cli):
    cli.fill(1)
    assert "--prefix" in cli.fails("cancel --callback jobs --prefix ''")
    assert ids(cli) == ["t0"]


def test_an_id_with_a_line_break_is_not_listed_as_two(cli):
    cli("schedule jobs --in 1h --id", "a\nb")
    assert "--json" in cli.fails("list --ids")
    assert cli("list").splitlines()[1].split()[0] == r"a\nb"


def test_list_pages_filters_and_limits(cli):
    cli.fill(1200)
    cli("schedule other --id soon --in 10m")
    cli("schedule other --id late --at 2070-01-01T00:00Z")
    cli("pause late")
    assert len(set(ids(cli))) == len(cli.json("list")) == len(cli("list").splitlines()) - 1 == 1202
    assert ids(cli, "--callback other") == ["late", "soon"]
    assert ids(cli, "--state paused") == ids(cli, "--from 2069-01-01T00:00Z") == ["late"]
    assert ids(cli, "--limit 1") == ids(cli, "--prefix so --before 2069-01-01T00:00Z") == ["soon"]


def test_pause_resume_and_run_now(cli):
    cli("schedule jobs --id a --every 1h")
    cli("pause a")
    assert cli.one("get a")["state"] == "PAUSED"
    cli("resume a")
    cli("pause --callback jobs")
    assert cli.one("callbacks")["paused"]
    cli("resume --callback jobs")
    cli("run-now a")
    assert cli.one("subscribe jobs --count 1")["timer_id"] == "a"


def test_preview_says_the_schedule_in_words_and_in_its_zone(cli):
    line = "preview '30 2 * * *' --timezone Europe/Berlin --start '2027-03-26 12:00' --count 2"
    words, _, *rows = cli(line).splitlines()
    assert words == cli.one(line)["description"] and "2:30" in words
    assert [row.split()[:4] for row in rows] == [
        ["Sat", "2027-03-27", "02:30:00", "CET"],
        ["Sun", "2027-03-28", "03:00:00", "CEST"],
    ]
    assert ids(cli) == []


def test_subscribe_with_a_count_acks_only_what_it_printed(cli):
    cli.fill(40, "jobs,0")
    printed = [it["timer_id"] for it in cli.json("subscribe jobs --count 3 --max-in-flight 20")]
    left = cli.json("list")
    assert printed == ["t0", "t1", "t2"]
    assert {it["id"] for it in left} == {f"t{number}" for number in range(3, 40)}
    assert {(it["state"], it["attempts"]) for it in left} == {("DUE", 0)}


def test_subscribe_fails_if_it_falls_idle_before_its_count(cli):
    assert "0 of 1 event" in cli.fails("subscribe jobs --count 1 --idle-timeout 10ms")
    assert cli("subscribe jobs --idle-timeout 10ms") == ""


def test_subscribe_can_leave_the_ack_to_another_command(cli):
    cli("schedule jobs --id a --in 0")
    receipt = cli.one("subscribe jobs --count 1 --no-ack")["receipt"]
    assert ids(cli) == ["a"]
    cli("ack", receipt)
    assert ids(cli) == []


def test_each_answer_that_ack_can_give(cli):
    cli.fill(5, "jobs,0")
    with holding(cli, "jobs", 5) as events:
        cli("pause --callback jobs")
        receipts = [event.receipt for event in events]
        assert cli("ack -", input=receipts[0]) == "Answered 1 event\n"
        assert cli.one("ack --extend 1m", *receipts[:2])["stale_receipts"] == receipts[:1]
        cli("ack --fail oops --retry-after 1h", receipts[1])
        cli("ack --hand-back", receipts[2])
        cli("ack --again --at 2070-01-01T00:00Z --payload new", receipts[3])
        cli("ack --fail never --permanent", receipts[4])
    timers = {it["id"]: it for it in cli.json("list")}
    assert sorted(timers) == ["t1", "t2", "t3"]
    assert (timers["t1"]["last_error"], timers["t2"]["attempts"]) == ("oops", 0)
    assert (timers["t3"]["payload"], timers["t3"]["deadline"]) == ("new", "2070-01-01T00:00:00Z")
    assert cli.one("dead-letters")["timer_id"] == "t4"


def test_drain_ends_a_subscription(cli, daemon, namespace):
    stream = daemon.stub().Subscribe(
        pb.SubscribeRequest(callbacks=["jobs"]),
        metadata=[("timerd-namespace", namespace)],
        timeout=PATIENCE,
    )
    assert cli.one("drain", next(stream).subscription_id) == {"in_flight": 0}
    assert not any(response.events for response in stream)


def test_dead_letters_are_listed_shown_retried_and_deleted(cli):
    cli.fill(3, "jobs,0")
    with holding(cli, "jobs", 3) as events:
        cli("ack --fail 'no paper' --permanent", *[event.receipt for event in events])
    assert cli("dead-letters").count("no paper") == 3
    assert "no paper" in cli("dead-letters get", events[0].id)
    assert "--all" in cli.fails("dead-letters delete")
    assert cli("dead-letters retry --all --dry-run") == "Would retry 3 dead letters\n"
    assert cli("dead-letters delete --timer t1 --dry-run") == "Would delete 1 dead letter\n"
    assert cli("dead-letters retry", events[0].id) == "Retried 1 dead letter\n"
    assert cli.one("dead-letters delete --timer t1") == {"deleted": 1}
    assert cli.one("dead-letters list --callback jobs")["timer_id"] == "t2"
    assert ids(cli) == ["t0"]


def test_a_callback_is_registered_listed_and_removed_without_showing_its_secrets(cli):
    secret = "whsec_" + "QUJD" * 8
    shown = cli(
        "callbacks register hook --url http://127.0.0.1:9/hunter2 --method put -H 'Key: hunter2' "
        "--timeout 5s --max-attempts 3 --concurrency 4 --rate 2.5 --secret-file -",
        input=secret + "\n",
    )
    hook = cli.one("callbacks list")
    assert (hook["method"], hook["timeout"], hook["rate"]) == ("PUT", "5s", 2.5)
    assert "hunter2" not in shown + cli("callbacks") + json.dumps(hook)
    assert cli("secret --callback hook") == secret + "\n" != cli("secret")
    cli("callbacks remove hook")
    assert cli.json("callbacks") == []


def test_a_rotated_secret_keeps_the_old_one_for_a_while(cli):
    old = cli("secret")
    new = cli("secret rotate --overlap 1h")
    both = cli.one("secret")
    assert [both["previous"], both["current"]] == [old.strip(), new.strip()] and old != new


def test_advance_clock_fires_what_falls_due(manual_cli, cli):
    start = datetime.fromisoformat(manual_cli.one("advance-clock 0")["now"])
    assert manual_cli("schedule jobs --in '3 days' --payload hi").endswith("(in 3d)\n")
    end = datetime.fromisoformat(manual_cli.one("advance-clock 3d")["now"])
    assert end - start == timedelta(days=3)
    assert manual_cli("subscribe jobs --count 1 --payload-only") == "hi\n"
    assert "--manual-clock" in cli.fails("advance-clock 1s")


def test_namespaces_and_cluster(cli, namespace):
    cli.fill(1)
    assert namespace in cli("namespaces").split()
    assert "no cluster" in cli("cluster")


def test_common_options_may_stand_before_or_after_the_command(daemon, namespace):
    cli = Shell(daemon.address, f"{namespace}-other")
    cli(f"-n {namespace} --address={daemon.address} schedule jobs --id a --in 1h")
    assert cli.one(f"list --namespace {namespace}")["id"] == "a"
    assert cli.one(f"callbacks -n {namespace} list")["name"] == "jobs"
    assert cli.json("list") == []


def test_no_escape_or_markup_in_users_text_is_obeyed(cli):
    long_id = "[red]" + "x" * 250
    cli("schedule jobs --in 0 --id", long_id, "--payload", ESCAPES)
    with holding(cli, "jobs") as (event,):
        cli("ack --retry-after 1h", event.receipt, "--fail", ESCAPES)
    outputs = [cli("get", long_id), cli("list"), cli("history"), cli("list --json")]
    cli("run-now", long_id)
    for text in [*outputs, cli("subscribe jobs --count 1")]:
        assert long_id in text and "[bold]x[/bold]" in text and "[2J" in text
        assert text.replace("\n", "").isprintable()
    assert json.loads(outputs[-1])["payload"] == ESCAPES
    assert cli.fails("get", ESCAPES).strip().isprintable()


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("schedule jobs", "--in, --at, --every, --gap or --cron"),
        ("schedule jobs --in soon", "'--in': 'soon' is not a duration"),
        ("schedule jobs --in 1s --at now", "--in or --at"),
        ("schedule jobs --at 01/02/2070", "'--at': '01/02/2070' is ambiguous"),
        ("schedule jobs --every 1h --cron @daily", "--every or --cron"),
        ("schedule jobs --cron @daily --timezone Berlin", "did you mean Europe/Berlin"),
        ("schedule jobs --in 1s --if-exists maybe", "--if-exists"),
        ("schedule jobs --in 1s --method PUT", "--method"),
        ("schedule jobs --in 1s --payload \udcff", "'--payload': it is not valid UTF-8"),
        ("schedule jobs --in 1s --payload-file /no/such/file", "--payload-file"),
        ("schedule jobs --every 1ms", "every"),
        ("schedule jobs --in 2 days", "in quotes"),
        ("schedule 'two words' --in 1s", "callback"),
        ("list --limit 99999999999", "--limit"),
        ("list --colour", "--colour"),
        ("list --tls-ca /no/such/file", "--tls-ca"),
        ("--address", "'--address' requires an argument"),
        ("get nope", "nope"),
        ("cancel", "ID"),
        ("pause a --callback b", "--callback"),
        ("ack r --permanent", "--fail"),
        ("lsit", "Did you mean 'list'"),
        ("callbacks regster", "Did you mean 'register'"),
        ("completion", "bash, zsh, fish"),
        ("serve --grace soon", "--grace"),
    ],
)
def test_a_mistake_gets_one_line_that_names_it(cli, line, named):
    assert named in cli.fails(line)
