"""The benchmark of the outbox runs to its end at a small size."""

from click.testing import CliRunner

from benchmarks.outbox import main


def test_both_databases_give_both_figures():
    shown = CliRunner().invoke(main, "--rows 20 --commits 2", catch_exceptions=False).stdout
    for name in "SQLite", "PostgreSQL":
        assert f"{name}: a backlog of 20 rows" in shown and f"{name}: from commit" in shown
