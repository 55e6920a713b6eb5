"""advance-clock, namespaces and cluster."""

from datetime import datetime, timedelta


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
