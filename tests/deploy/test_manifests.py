"""The deployment files agree with each other, and with `timerd serve`."""

import re
import stat
import tomllib
from pathlib import PurePath

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy import files
from tests.helpers.docs import ROOT
from timerd.api.access import Authenticator, Role

SERVICES = files.load("docker-compose.yml")["services"]
POD = files.load("deploy/kubernetes/base/statefulset.yaml")["spec"]["template"]["spec"]
DOCKERFILE = files.text("Dockerfile")
UNIT = files.text("deploy/systemd/timerd.service")
KUSTOMIZATION = files.text("deploy/kubernetes/base/kustomization.yaml")


def setting(name, text):
    return re.search(rf"\b{name}=(\S+)", text)[1]


def in_seconds(duration):
    return int(duration.removesuffix("s"))


@pytest.mark.parametrize(
    ("grace", "stop_period"),
    [
        (
            SERVICES["timerd"]["environment"]["TIMERD_GRACE"],
            SERVICES["timerd"]["stop_grace_period"],
        ),
        (
            SERVICES["node-1"]["environment"]["TIMERD_GRACE"],
            SERVICES["node-1"]["stop_grace_period"],
        ),
        (setting("TIMERD_GRACE", KUSTOMIZATION), f"{POD['terminationGracePeriodSeconds']}s"),
        (setting("TIMERD_GRACE", UNIT), setting("TimeoutStopSec", UNIT)),
    ],
    ids=["compose", "compose-cluster", "kubernetes", "systemd"],
)
def test_the_stop_period_covers_the_grace(grace, stop_period):
    assert in_seconds(stop_period) >= in_seconds(grace) + 5


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert {str(port).split(":")[0] for port in ports} == {"127.0.0.1"}
    assert "host" not in [service.get("network_mode") for service in SERVICES.values()]


def test_everything_aims_at_the_ports_of_the_image():
    grpc, http = (setting(it, DOCKERFILE).split(":")[1] for it in ("TIMERD_LISTEN", "TIMERD_HTTP"))
    assert f"EXPOSE {grpc} {http}\n" in DOCKERFILE
    assert [port.split(":")[-1] for port in SERVICES["timerd"]["ports"]] == [grpc, http]
    ports = {it["name"]: str(it["containerPort"]) for it in POD["containers"][0]["ports"]}
    assert ports == {"grpc": grpc, "http": http}
    (job,) = files.load("deploy/prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"] == [{"targets": [f"timerd:{http}"]}]


def test_the_data_folder_is_on_a_lasting_volume():
    folder = setting("XDG_STATE_HOME", DOCKERFILE)
    assert f"VOLUME {folder}\n" in DOCKERFILE
    assert f"timerd-data:{folder}" in SERVICES["timerd"]["volumes"]
    assert {"name": "data", "mountPath": folder} in POD["containers"][0]["volumeMounts"]


def test_the_files_that_compose_mounts_exist():
    mounts = [it for service in SERVICES.values() for it in service["volumes"] if it[0] == "."]
    assert mounts
    assert [it for it in mounts if not (ROOT / it.split(":")[0]).exists()] == []


def test_each_service_finds_its_own_secret_and_no_other(tmp_path):
    made = files.make_secrets(tmp_path)
    (job,) = files.load("deploy/prometheus/prometheus.yml")["scrape_configs"]
    wanted = {
        "timerd": SERVICES["timerd"]["environment"]["TIMERD_TOKENS_FILE"],
        "postgres": SERVICES["postgres"]["environment"]["POSTGRES_PASSWORD_FILE"],
        "prometheus": job["authorization"]["credentials_file"],
        "grafana": SERVICES["grafana"]["environment"]["GF_SECURITY_ADMIN_PASSWORD__FILE"],
    }
    for name, path in wanted.items():
        path = PurePath(path)
        assert (made / name / path.name).read_text()
        assert f"{name}-secrets:/secrets/{name}" in SERVICES["secrets"]["volumes"]
        mounted = [it for it in SERVICES[name]["volumes"] if "-secrets:" in it]
        assert mounted == [f"{name}-secrets:{path.parent}:ro"]


def test_secrets_are_random_private_and_made_once(tmp_path):
    def contents(folder):
        return {it.name: it.read_text() for it in files.make_secrets(folder).glob("*/*")}

    first = contents(tmp_path / "a")
    assert contents(tmp_path / "a") == first
    assert not set(contents(tmp_path / "b").values()) & set(first.values())
    assert stat.S_IMODE((tmp_path / "a").stat().st_mode) == 0o700

    gate = Authenticator(None, tmp_path / "a/timerd/tokens")
    assert gate.authenticate(f"Bearer {first['admin-token']}").role == Role.ADMIN
    assert gate.authenticate(f"Bearer {first['metrics-token']}").role == Role.METRICS


def test_the_nodes_of_compose_know_the_password_and_prometheus_finds_them(tmp_path):
    made = files.make_secrets(tmp_path)
    assert len({path.read_text() for path in made.glob("*/database-password")}) == 1
    (job,) = files.load("deploy/prometheus/prometheus.yml")["scrape_configs"]
    for name in ("node-1", "node-2", "node-3"):
        node = SERVICES[name]
        (secret,) = re.findall(r"cat /run/secrets/([\w-]+)", node["entrypoint"][-1])
        assert (made / "timerd" / secret).exists()
        assert node["hostname"] == name  # which it advertises
        assert node["networks"]["default"]["aliases"] == job["dns_sd_configs"][0]["names"]


def test_kubernetes_adds_no_variables_of_its_own():
    assert POD["enableServiceLinks"] is False


def test_the_image_pins_a_fitting_version_of_each_dependency():
    """If this fails, run the command at the top of deploy/docker/requirements.txt."""
    project = tomllib.loads(files.text("pyproject.toml"))["project"]
    lines = files.text("deploy/docker/requirements.txt").splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    for line in project["dependencies"] + project["optional-dependencies"]["postgres"]:
        wanted = Requirement(line)
        assert pins[canonicalize_name(wanted.name)] in wanted.specifier


def test_the_dashboard_has_no_panels_that_clash():
    panels = files.dashboard()["panels"]
    assert len({panel["id"] for panel in panels}) == len(panels)
    cells = [
        (it["x"] + across, it["y"] + down)
        for it in (panel["gridPos"] for panel in panels)
        for across in range(it["w"])
        for down in range(it["h"])
    ]
    assert len(set(cells)) == len(cells)
    assert max(x for x, _ in cells) < 24


def test_no_install_has_older_zone_rules_than_the_image():
    pinned = re.search(r"^tzdata==(\S+)", files.text("deploy/docker/requirements.txt"), re.M)[1]
    assert f'"tzdata>={pinned}"' in files.text("pyproject.toml")
