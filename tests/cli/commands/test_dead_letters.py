"""dead-letters and its subcommands."""

from tests.cli.shell import holding, ids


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
