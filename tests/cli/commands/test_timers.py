from tests.cli.shell import ids


def test_a_timer_goes_from_schedule_to_subscribe_to_history(cli):
    created = cli("schedule jobs --id a --in 0 --payload 'tea ☕' -H 'X-Kind: hot'")
    assert created.startswith("Created a, due ")
    event = cli.one("subscribe jobs --count 1")
    assert (event["timer_id"], event["payload"], event["attempt"]) == ("a", "tea ☕", 1)
    assert {name.lower(): value for name, value in event["headers"].items()} == {"x-kind": "hot"}
    assert ids(cli) == []
    assert cli("history a").splitlines()[1].split()[3:7] == ["a", "jobs", "DELIVERED", "1"]
    assert "1 delivered" in cli("stats")
    assert " used, room for " in cli("stats")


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
    assert "needs a filter" in cli.fails("cancel t1 --dry-run")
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
