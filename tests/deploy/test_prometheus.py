"""A real Prometheus, on the shipped configuration, scrapes a real daemon."""

import json
import re
import subprocess
import threading
import urllib.error
import urllib.parse
import urllib.request

import psutil
import pytest
import yaml

from tests.deploy import files
from tests.harness import PATIENCE, program, seconds, until
from tests.helpers.docs import ROOT
from tests.helpers.instrumented import instrumented
from timerd_client.v1 import timers_pb2 as pb

SELECTOR = re.compile(r"\b(?:timerd_\w+|process_\w+|up\b)(?:\{[^}]*\})?")


class Prometheus:
    """Queries a Prometheus process."""

    def __init__(self, process):
        self.process = process
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        said = ""
        while "Server is ready" not in said:
            line = process.stderr.readline()
            assert line, said
            said += line
        threading.Thread(target=process.stderr.read, daemon=True).start()
        sockets = psutil.Process(process.pid).net_connections()
        (self._port,) = (it.laddr.port for it in sockets if it.status == psutil.CONN_LISTEN)

    def get(self, path, **parameters):
        url = f"http://127.0.0.1:{self._port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        try:
            with self._opener.open(url, timeout=PATIENCE) as response:
                return json.load(response)["data"]
        except urllib.error.HTTPError as error:
            pytest.fail(f"{parameters}: {error.read()}")

    def query(self, expression):
        return self.get("query", query=expression)["result"]

    def wait_for(self, expression, meanwhile=lambda: None):
        """The first result that is a number. Prometheus has no way to announce a scrape."""

        def numbers():
            if not (found := [it for it in self.query(expression) if it["value"][1] != "NaN"]):
                meanwhile()
            return found

        return until(numbers, expression)


@pytest.fixture
def secrets(tmp_path):
    return files.make_secrets(tmp_path / "secrets")


@pytest.fixture
def watched(start_daemon, secrets):
    return start_daemon("--tokens-file", secrets / "timerd/tokens", command=instrumented())


@pytest.fixture
def prometheus(tmp_path, secrets, watched):
    config = files.load("deploy/prometheus/prometheus.yml")
    config["global"] = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config["rule_files"] = [str(ROOT / "deploy/prometheus" / it) for it in config["rule_files"]]
    (job,) = config["scrape_configs"]
    job["static_configs"] = [{"targets": [watched.http_address]}]
    del job["dns_sd_configs"]
    authorization = job["authorization"]
    authorization["credentials_file"] = authorization["credentials_file"].replace(
        "/run/secrets", str(secrets / "prometheus")
    )
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [
        program("prometheus"),
        f"--config.file={tmp_path / 'prometheus.yml'}",
        f"--storage.tsdb.path={tmp_path / 'series'}",
        "--web.listen-address=127.0.0.1:0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Prometheus(process)
        finally:
            process.kill()


def test_every_query_finds_its_data(watched, secrets, prometheus):
    stub = watched.stub()
    admin = [("authorization", f"Bearer {(secrets / 'timerd/admin-token').read_text()}")]
    stream = stub.Subscribe(pb.SubscribeRequest(callbacks=["mail"]), metadata=admin)

    def make_trouble():
        """An event that nobody takes, one that dies, and a refusal."""
        for callback in ("unheard", "mail"):
            request = pb.ScheduleRequest(callback=callback, delay=seconds(0.05))
            stub.Schedule(request, metadata=admin)
        event = next(response.events[0] for response in stream if response.events)
        stub.Ack(pb.AckRequest(receipts=[event.receipt], fail={"permanent": True}), metadata=admin)
        assert stub.Get.future(pb.GetRequest(id="unknown"), metadata=admin).exception()

    make_trouble()
    panels = [
        it["expr"] for panel in files.dashboard()["panels"] for it in panel.get("targets", [])
    ]
    panels = [it.replace("$instance", ".*").replace("$__rate_interval", "1m") for it in panels]
    for expression in panels:
        prometheus.wait_for(expression, make_trouble)

    # A query can have a result even though one of its parts names nothing.
    alerts = {name: rule["expr"] for name, rule in files.alerts().items()}
    selectors = {it for query in [*panels, *alerts.values()] for it in SELECTOR.findall(query)}
    selectors = {it for it in selectors if "_cluster_" not in it}  # tests/cluster checks those
    assert [it for it in selectors if not prometheus.query(it)] == []

    # This machine decides the alerts about speed and free space, so those only have to evaluate.
    raised = {name: prometheus.query(query) for name, query in alerts.items()}
    by_machine = {name for name, it in alerts.items() if re.search("_quantile|_disk_room", it)}
    assert {name for name in alerts if raised[name]} - by_machine == {"TimerdDeadLetters"}

    (alert,) = prometheus.wait_for('ALERTS{alertname="TimerdDeadLetters"}')
    assert (alert["metric"]["namespace"], alert["metric"]["callback"]) == ("default", "mail")
    stuck = prometheus.query(alerts["TimerdCallbackStuck"].replace("time()", "time() + 301"))
    assert "unheard" in [it["metric"]["callback"] for it in stuck]

    watched.kill()
    prometheus.wait_for(alerts["TimerdDown"])
