"""The deployment files, parsed."""

import json
import runpy

import yaml

from tests.helpers.docs import ROOT


def text(path):
    return (ROOT / path).read_text(encoding="utf-8")


def load(path):
    return yaml.safe_load(text(path))


def alerts():
    groups = load("deploy/prometheus/alerts.yml")["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


def dashboard():
    return json.loads(text("deploy/grafana/dashboards/timerd.json"))


def make_secrets(folder):
    runpy.run_path(ROOT / "deploy/make_secrets.py")["main"](folder)
    return folder
