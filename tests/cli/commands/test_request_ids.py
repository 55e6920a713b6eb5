from tests.cli.shell import ids


def test_each_change_is_safe_to_run_again_also_after_a_restore(cli, namespace, tmp_path):
    lines = [
        "schedule jobs --id a --in 1h --request-id s --dedupe-for 30d",
        "reschedule a --in 2h --request-id r --dedupe-for '1 day'",
        "cancel a --request-id c --dedupe-for 1h",
    ]
    first = [cli.one(line) for line in lines]
    assert first[2] == {"id": "a", "outcome": "CANCELLED"}
    cli.fails("reschedule b --in 2h --request-id e --dedupe-for 1h")
    cli("export", tmp_path / "backup")
    assert cli.one("import", tmp_path / "backup", "--into", f"{namespace}-2")["imported"] == 4
    for name in (namespace, f"{namespace}-2"):
        assert [cli.one(line, "--namespace", name) for line in lines] == first
        assert ids(cli, f"--namespace {name}") == []


def test_a_filter_takes_a_request_id(cli):
    cli.fill(2)
    for more in ("--dry-run", "", ""):
        assert cli.one(f"cancel --callback jobs --request-id r {more}")["cancelled"] == 2


def test_what_cannot_be_remembered_is_refused(cli):
    for line in ("schedule jobs --in 1h", "reschedule a --in 1h", "cancel a"):
        assert "needs --request-id" in cli.fails(f"{line} --dedupe-for 1h")
        assert "30 days" in cli.fails(f"{line} --request-id r --dedupe-for 31d")
    assert "one ID" in cli.fails("cancel a b --request-id r")
    assert "one ID" in cli.fails("cancel --callback jobs --request-id r --dedupe-for 1h")
