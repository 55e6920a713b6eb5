"""Shell completion."""

from tests.cli.shell import Shell


def complete(cli, line):
    words = line.split(" ")
    variables = {"COMP_WORDS": line, "COMP_CWORD": str(len(words) - 1)}
    shell = Shell(
        cli.env["TIMERD_ADDRESS"], **cli.env, **variables, _TIMERD_COMPLETE="bash_complete"
    )
    return [offer.removeprefix("plain,") for offer in shell("").split()]


def test_completion_offers_commands_options_ids_and_callbacks(cli):
    for id in ("cart-1", "cart 2", "doc-1"):
        cli("schedule jobs --in 1h --id", id)
    assert complete(cli, "timerd res") == ["reschedule", "resume"]
    assert complete(cli, "timerd dead-letters re") == ["retry"]
    assert complete(cli, "timerd schedule jobs --cr") == ["--cron"]
    assert complete(cli, "timerd --json get ca") == ["cart-1"]
    assert complete(cli, "timerd list --callback j") == ["jobs"]
    assert "_TIMERD_COMPLETE=zsh_complete" in cli("completion zsh")
