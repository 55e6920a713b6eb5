"""The shipped Prometheus alerts."""

import re
import subprocess

import yaml

from tests.deploy import files
from tests.harness import program
from tests.helpers.docs import ROOT

CASES = "tests/deploy/alerts.yml"


def test_alerts_fire_when_they_should_and_only_then():
    result = subprocess.run(
        [program("promtool"), "test", "rules", ROOT / CASES], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_has_a_firing_and_a_quiet_case():
    checks = [check for case in files.load(CASES)["tests"] for check in case["alert_rule_test"]]
    covered = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert covered == {(name, fires) for name in files.alerts() for fires in (True, False)}


def test_the_runbook_has_a_line_for_each_alert_and_no_other():
    lines = re.findall(r"^\| `(Timerd\w+)` \|", files.text("docs/operating.md"), re.MULTILINE)
    assert lines == list(files.alerts())


def test_the_rule_for_kubernetes_holds_the_same_alerts():
    printed = subprocess.check_output([ROOT / "deploy/kubernetes/monitoring/rules.sh"])
    assert yaml.safe_load(printed)["spec"] == files.load("deploy/prometheus/alerts.yml")
