"""The overview across namespaces, and a cluster that loses a node."""

from tests.api.console.page import FIRST_COLUMN, NONE
from tests.api.console.timers import make_dead, schedule
from tests.harness import seconds
from tests.helpers.http_calls import Api
from timerd_client.v1 import timers_pb2 as pb


def test_those_in_trouble_lead_among_thousands(page, start_daemon, tmp_path):
    (tmp_path / "tokens").write_text("root admin *\nann metrics tenant-*\n")
    daemon = start_daemon("--memory", "--manual-clock", "--tokens-file", tmp_path / "tokens")
    operations = [{"schedule": {"callback": "c", "delay": seconds(3600)}}]
    requests = (
        pb.PipelineRequest(namespace=f"tenant-{n}", operations=operations) for n in range(2000)
    )
    list(daemon.stub().Pipeline(requests, metadata=[("authorization", "Bearer root")]))
    for name in "bank", "tenant-999", "tenant-1500":
        schedule(Api(daemon, name, "root"), "late", delay="0s")
        Api(daemon, name, "root")("AdvanceClock", by="60s")
    make_dead(Api(daemon, "tenant-77", "root"), "a")

    page.open(daemon)
    page.sign_in("ann")
    page.click("Find another…", "header")
    page.says(".pager", "100 of 2,000")
    assert page.texts("tbody tr")[:3] == [
        "tenant-9992002 min ago",
        "tenant-15002001 min ago",
        f"tenant-77101{NONE}",
    ]
    assert page.texts(".tile p") == ["2,000", "2,002", "1", "2 min ago"]
    page.search("name", " T-1999")
    page.shows(FIRST_COLUMN, ["tenant-1999"])
    page.click("tenant-1999")
    page.shows("#namespace :checked", ["tenant-1999"])


def test_a_cluster_is_summed_up_and_says_when_a_node_is_lost(page, cluster):
    first, second, third = cluster.start(3)
    cluster.settle("a", "b", "c")
    for name in "abc":
        schedule(Api(first, name), "t")
    page.open(first, "namespaces?namespace=a")
    page.shows("tbody tr", [f"{name}100{NONE}" for name in "abc"])

    third.stop()
    assert Api(first, "a")("GetCluster")["lostNodes"] == []
    second.kill()
    page.go("cluster?namespace=a")
    page.says(".problem", f"The node at {second.address} was lost")
    page.says(".problem", "One node is left.")
    assert "lost" in page.texts("td .badge.bad")
    second.start()
    assert Api(first, "a")("GetCluster")["lostNodes"] == []
